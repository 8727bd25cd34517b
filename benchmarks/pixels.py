"""From files to map with the pixel model, against the same network in PyTorch's stock layers and float32."""

import argparse
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.ndimage import gaussian_filter

import terraflow
from benchmarks.stock_pixel import with_stock_layers
from benchmarks.timing import print_times, processor, side_by_side
from terraflow.data.sensors import SENSORS
from terraflow.models.folder import load_model
from tests.scenes import NORTH, WEST, read, write

BANDS = SENSORS["S2L2A"].bands[1:9] + SENSORS["S2L2A"].bands[10:]


def generate(folder, side):
    """The paper's 24 steps of optical imagery, 40% clouded, with radar, weather and terrain."""
    random = np.random.default_rng(0)
    for step in range(24):
        day = date(2023, 3, 5) + timedelta(round(10.15 * step))
        # Cells of 10 km, like AgERA5's, which differ less from each other than from step to step.
        weather = random.normal(15, 5, (2, 1, 1)) + random.normal(0, 0.5, (2, 2, 2))
        haze = gaussian_filter(random.normal(size=(side, side)), 20)
        write(folder / f"S2L2A/{day}.tif", random.integers(200, 4000, (len(BANDS), side, side), "uint16"), bands=BANDS)
        write(folder / f"CLM/{day}.tif", (haze > np.quantile(haze, 0.6)).astype("uint8"))
        write(folder / f"S1GRD/{day}.tif", random.normal(-14, 3, (2, side, side)).astype("float32"))
        write(
            folder / f"weather/{day}.tif",
            weather.astype("float32"),
            metres=10_000,
            west=WEST - 8000,
            north=NORTH + 8000,
        )
    write(folder / "DEM.tif", terrain := random.normal(300, 30, (side, side)).astype("float32"))
    # Something to learn, so that the two networks have opinions to compare.
    classes = 1 + np.quantile(terrain, np.arange(1, 19) / 19).searchsorted(terrain)
    write(folder / "labels.tif", (classes * (random.random((side, side)) < 0.02)).astype("uint8"), nodata=0)


def measure(folder, size, side):
    generate(scene := folder / "scene", side)
    settings = {"pixel": {"size": size, "ensemble": size == "small"}, "batch_size": 32}
    model = terraflow.train(scene, "labels.tif", folder / "model", model="pixel", epochs=1, config=settings)
    loaded = load_model(model)
    stock_model = replace(loaded, network=with_stock_layers(loaded.network))
    write(folder / "mask.tif", np.tile(np.arange(side) < side // 2, (side, 1)).astype("uint8"))

    def stock():
        with patch("terraflow.verbs.predict.load_model", return_value=stock_model):
            terraflow.predict(model, scene, folder / "stock.tif", probabilities=True, config={"precision": "float32"})

    jobs = {
        "stock layers, float32": stock,
        "terraflow": lambda: terraflow.predict(model, scene, folder / "ours.tif", probabilities=True),
        "terraflow, half masked": lambda: terraflow.predict(
            model, scene, folder / "half.tif", probabilities=True, mask=folder / "mask.tif"
        ),
    }
    seconds = side_by_side(jobs, rounds=1)
    gap = np.abs(read(folder / "stock.probabilities.tif") - read(folder / "ours.probabilities.tif")).max()
    parameters = sum(parameter.numel() for parameter in loaded.network.parameters())
    print_times(
        f"{size}: {parameters:,} parameters, {side**2:,} pixels; probabilities differ by {gap:.4f} at most", seconds
    )


if __name__ == "__main__":
    sides = {"small": 384, "medium": 384, "paper": 160}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(sides), choices=sides)
    print(processor())
    for size in parser.parse_args().sizes:
        with TemporaryDirectory() as name:
            measure(Path(name), size, sides[size])
