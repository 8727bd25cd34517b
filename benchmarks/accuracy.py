"""Train with default settings from random weights, map, and score on the test split. Needs TERRAFLOW_TEST_DATA."""

import argparse
import json
import os
import shutil
import time
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from scipy.ndimage import maximum_filter

import terraflow
from benchmarks.timing import processor
from terraflow.data.labels.raster import from_file


def _scenes(folder):
    test = sorted(folder.glob("test/*"))
    return sorted(folder.glob("train/*")), "labels.tif", test, [scene / "labels.tif" for scene in test]


def floods(root):
    return _scenes(root / "floods")


def crop_yield(root):
    return _scenes(root / "yield")


def slovenia(root):
    folder = root / "slovenia"
    return folder / "scene", folder / "labels-train.tif", folder / "scene", folder / "labels-test.tif"


def slovenia_polygons(root):
    """The parcels, cut off at the southern edge of the training labels."""
    scene, labels, *test = slovenia(root)
    parcels = gpd.read_file(root / "slovenia/parcels.gpkg").query("LULC_ID > 0")
    north = shapely.envelope(shapely.multipoints(_labelled_points(labels).geometry)).buffer(5, join_style="mitre")
    return scene, parcels[["LULC_ID", "geometry"]].clip(north), *test


def slovenia_points(root):
    scene, labels, *test = slovenia(root)
    return scene, _labelled_points(labels).sample(300, random_state=0), *test


def _labelled_points(path):
    with rasterio.open(path) as file:
        codes = file.read(1)
        x, y = file.xy(*codes.nonzero())
        return gpd.GeoDataFrame({"label": codes[codes > 0]}, geometry=shapely.points(x, y), crs=file.crs)


def near_boundaries(maps, labels):
    """The accuracy at labelled pixels within two pixels of another class."""
    hits = []
    for path, truth in zip(maps, labels if isinstance(labels, list) else [labels], strict=True):
        mapped = from_file(path)
        codes = from_file(truth).read(mapped.grid)
        highest, lowest = (maximum_filter(np.nan_to_num(sign * codes, nan=-np.inf), 5) for sign in (1, -1))
        hits.append((mapped.read(mapped.grid) == codes)[(highest > -lowest) & ~np.isnan(codes)])
    return np.concatenate(hits).mean()


def measure(dataset, root, out, seed, epochs, config):
    scenes, labels, test_scenes, test_labels = dataset(root)
    task, start = "regress" if dataset is crop_yield else "classify", time.perf_counter()
    spent = time.process_time()
    options = {"task": task, "model": "tiny", "init": "none", "epochs": epochs, "seed": seed, "config": config}
    model = terraflow.train(scenes, labels, out / "model", **options)
    figures = {"minutes": (time.perf_counter() - start) / 60, "CPU minutes": (time.process_time() - spent) / 60}
    maps = terraflow.predict(model, test_scenes, out / "maps")
    scores = terraflow.evaluate(out / "maps", test_labels)
    figures |= {key: scores[key] for key in ("miou", "accuracy", "calibration_error", "rmse", "bias") if key in scores}

    def scored(name, model=model, **config):
        terraflow.predict(model, test_scenes, out / name, config=config)
        figures[name] = terraflow.evaluate(out / name, test_labels, report=False)[
            "rmse" if "rmse" in scores else "miou"
        ]

    if task == "classify":
        figures["accuracy near boundaries"] = near_boundaries(maps, test_labels)
    unsaving = shutil.copytree(model, out / "all-tokens", dirs_exist_ok=True)
    (unsaving / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | {"quota": None}))
    scored("float32 on all tokens", unsaving, precision="float32")
    for name in ("radar", "optical") * (dataset is floods):
        scored(f"without {name}", data={name: {"ignore": True}})
    print(f"{out.name}:", ", ".join(f"{name} {value:.4f}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    datasets = {each.__name__: each for each in (floods, slovenia, crop_yield, slovenia_polygons, slovenia_points)}
    networks = {"default": None, "paper": {"detail_path": False}}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(datasets)[:3], choices=datasets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--network", default="default", choices=networks)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--out", type=Path, default=Path("out/accuracy"))
    arguments, data = parser.parse_args(), Path(os.environ["TERRAFLOW_TEST_DATA"])
    print(processor())
    for name, seed in product(arguments.datasets, arguments.seeds):
        folder = arguments.out / f"{name}-{arguments.network}-{seed}"
        measure(datasets[name], data, folder, seed, arguments.epochs, networks[arguments.network])
