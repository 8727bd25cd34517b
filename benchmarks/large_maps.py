"""Time and peak memory on a generated Sentinel-2 tile: mapping it, and training and scoring with a million polygons."""

import argparse
import sys
import time
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import geopandas as gpd
import numpy as np
import psutil
import rasterio
import shapely
from affine import Affine

from benchmarks.mapping import random_model
from benchmarks.timing import processor
from benchmarks.workload import CHANNELS, DATES

TILE = 10_980
WEST, NORTH = 399_960, 5_400_000


def generate_scene(folder, side):
    """Compressed noise in blocks of 512 pixels. The dates are links to one file, which is read anew for each."""
    random = np.random.default_rng(0)
    grid = {"width": side, "height": side, "crs": "EPSG:32633", "transform": Affine(10, 0, WEST, 0, -10, NORTH)}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "zlevel": 1, "bigtiff": "yes"}
    for name, low, high, dtype in (("S2L2A", 200, 3000, "uint16"), ("S1GRD", -25, -5, "float32")):
        (folder / name).mkdir(parents=True)
        first, *others = (folder / name / f"{date(2024, 3, 1) + timedelta(20 * step)}.tif" for step in range(DATES))
        with rasterio.open(first, "w", count=CHANNELS[name], dtype=dtype, **grid, **layout) as file:
            for _, window in file.block_windows():
                values = random.integers(low, high, (CHANNELS[name], window.height, window.width), "int16")
                file.write(values.astype(dtype), window=window)
        for path in others:
            path.hardlink_to(first)
    return folder


def generate_parcels(path, count=1000):
    """`count` by `count` octagons over the tile, in three classes."""
    x, y = (np.indices((count, count)).reshape(2, -1) + 0.5) * 10 * TILE / count
    shapes = shapely.buffer(shapely.points(WEST + x, NORTH - y), 4.5 * TILE / count, quad_segs=2)
    classes = np.random.default_rng(0).integers(3, size=len(shapes))
    gpd.GeoDataFrame({"label": classes}, geometry=shapes, crs=32633).to_parquet(path)


def measured(title, *arguments):
    """Memory is the resident size of the command and of all its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "terraflow", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.05)
    assert process.returncode == 0
    print(f"{title}: {time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB", flush=True)


def scene_of(out, side):
    return out / f"scene-{side}" if (out / f"scene-{side}").exists() else generate_scene(out / f"scene-{side}", side)


def mapping(out, arguments):
    model = random_model(out / "model", "tiny", arguments.window)
    for side in arguments.sides:
        command = "predict", model, scene_of(out, side), "--out", out / f"map-{side}.tif", "--memory", arguments.memory
        measured("dry run", *command, "--dry-run")
        measured(f"{side} pixels a side, {side**2 / 1e4:,.0f} km²", *command)


def polygons(out, _):
    """Needs the whole tile's map from `mapping`."""
    if not (parcels := out / "parcels.parquet").exists():
        generate_parcels(parcels)
    (short := out / "short.yaml").write_text("most_steps_per_epoch: 20")
    measured("evaluate", "evaluate", out / f"map-{TILE}.tif", "--labels", parcels)
    common = "train", scene_of(out, TILE), "--labels", parcels, "--epochs", 1
    measured("train, 20 steps", *common, "--init", "none", "--config", short, "--out", out / "trained")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (mapping, polygons)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--sides", nargs="+", type=int, default=[round(TILE / 10**0.5), TILE])
    parser.add_argument("--window", type=int, default=64)
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--out", type=Path, default=Path("out/large-maps"))
    arguments = parser.parse_args()
    print(processor())
    for part in arguments.parts:
        parts[part](arguments.out, arguments)
