"""Train with default settings from random weights, map, and score on the test split. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import time
from pathlib import Path

import geopandas as gpd
import rasterio
import shapely

import terraflow
from benchmarks.timing import processor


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


def measure(dataset, root, out, seed):
    scenes, labels, test_scenes, test_labels = dataset(root)
    start = time.perf_counter()
    model = terraflow.train(scenes, labels, out / "model", model="tiny", init="none", seed=seed)
    minutes = (time.perf_counter() - start) / 60
    terraflow.predict(model, test_scenes, out / "maps")
    exact = terraflow.predict(model, test_scenes, out / "float32", config={"precision": "float32"})
    scores = terraflow.evaluate(out / "maps", test_labels)
    agreement = terraflow.evaluate(out / "maps", exact)["accuracy"]
    print(
        f"{dataset.__name__}, seed {seed}: mIoU {scores['miou']:.4f}, accuracy {scores['accuracy']:.4f}, "
        f"trained in {minutes:.1f} min; the fast path agrees with float32 on {agreement:.2%} of pixels",
        flush=True,
    )


if __name__ == "__main__":
    datasets = {each.__name__: each for each in (floods, slovenia, slovenia_polygons, slovenia_points)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(datasets), choices=datasets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("out/accuracy"))
    arguments = parser.parse_args()
    print(processor())
    for name in arguments.datasets:
        for seed in arguments.seeds:
            measure(datasets[name], Path(os.environ["TERRAFLOW_TEST_DATA"]), arguments.out / f"{name}-{seed}", seed)
