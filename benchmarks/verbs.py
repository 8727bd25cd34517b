"""Time each verb on small and large generated inputs of several formats, by the command line and in Python."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.xr import xr_coords

import terraflow
from benchmarks.mapping import generate_scene, random_model
from benchmarks.timing import processor
from terraflow.data.raster_file import open_raster
from terraflow.data.sensors import SENSORS
from tests.pixel.fields import table
from tests.scenes import read, write

SIDE, CHIPS = 700, 60


def resaved(scene, folder, suffix=".tif", side=None, **profile):
    for path in scene.glob("*/*.tif"):
        values = read(path)[:, :side, :side]
        own = suffix if values.dtype.kind == "u" else ".tif"
        write((folder / path.relative_to(scene)).with_suffix(own), values, **profile)
    return folder


def as_cubes(scene, folder):
    folder.mkdir()
    for modality in scene.iterdir():
        paths = sorted(modality.iterdir())
        coordinates = {"time": pd.to_datetime([path.stem for path in paths]), **xr_coords(open_raster(paths[0]).grid)}
        bands = zip(SENSORS[modality.name].bands, np.stack([read(path) for path in paths], axis=1), strict=True)
        variables = {name: (("time", "y", "x"), values, {"grid_mapping": "spatial_ref"}) for name, values in bands}
        xr.Dataset(variables, coordinates).to_netcdf(folder / f"{modality.name}.nc")
    return folder


def timed(title, verb, *arguments, **options):
    """Python goes first, and so leaves the command line a cached engine."""
    start = time.perf_counter()
    getattr(terraflow, verb)(*arguments, **options)
    middle = time.perf_counter()
    if verb == "sample":
        options["out"].unlink()
    words = [each for argument in arguments for each in (argument if isinstance(argument, list) else [argument])]
    words += [each for name, value in options.items() for each in (f"--{name}", value) if each is not True]
    subprocess.run([sys.executable, "-m", "terraflow", verb, *map(str, words)], check=True, capture_output=True)
    print(
        f"{verb + ', ' + title:<46}Python {middle - start:5.1f} s, command line {time.perf_counter() - middle:5.1f} s",
        flush=True,
    )


def measure(folder):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "terraflow", "--help"], check=True, capture_output=True)
    print(f"--help: {time.perf_counter() - start:.2f} s")
    generate_scene(scene := folder / "scene", SIDE)
    model, out = random_model(folder / "model", "tiny", 224), folder / "map.tif"
    chip = resaved(scene, folder / "chip", side=224)
    chips = [shutil.copytree(chip, folder / f"chips/{each}") for each in range(CHIPS)]
    terraflow.predict(model, chips[0], out)
    timed("one chip", "predict", model, chips[0], out=out)
    timed(f"{CHIPS} chips", "predict", model, chips, out=folder / "maps")
    timed(f"{CHIPS} chips", "inspect", chips)
    timed("striped deflate", "predict", model, resaved(scene, folder / "striped", compress="deflate"), out=out)
    timed("JPEG 2000", "predict", model, resaved(scene, folder / "jp2", ".jp2"), out=out)
    timed("NetCDF", "predict", model, as_cubes(scene, folder / "cubes"), out=out)
    timed("tiled", "predict", model, scene, out=out)
    timed("tiled", "embed", model, scene, out=folder / "features.tif")
    timed("tiled", "evaluate", out, labels=write(folder / "labels.tif", read(out)))

    random = np.random.default_rng(0)
    large = write(
        folder / "large.tif", random.integers(8, size=(500, 500), dtype="uint8").repeat(12, 0).repeat(12, 1), tiled=True
    )
    timed("36 million pixels", "sample", large, size=1000, out=folder / "points.csv")
    points = pd.read_csv(folder / "points.csv")
    points.assign(label=random.integers(8, size=len(points))).to_csv(folder / "points.csv", index=False)
    timed("areas of 36 million pixels", "evaluate", large, labels=folder / "points.csv", areas=True)
    timed("36 million pixels", "evaluate", large, labels=large)

    table(range(2000), years=[2020]).to_csv(folder / "few.csv", index=False)
    table(range(250_000), years=[2020]).to_parquet(long := folder / "long.parquet")
    timed("8,000 rows, 2 epochs", "train", folder / "few.csv", labels="label", out=folder / "pixel", epochs=2)
    timed("a million rows", "predict", folder / "pixel", long, out=folder / "answers.parquet")
    timed("a million rows", "evaluate", folder / "answers.parquet", labels=long)
    timed("a million rows", "embed", folder / "pixel", long, out=folder / "features.parquet")


if __name__ == "__main__":
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
