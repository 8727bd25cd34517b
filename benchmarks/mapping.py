"""Files to map, against TerraTorch in the same run, on generated imagery and with random weights."""

import argparse
import json
import subprocess
import tempfile
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import torch
from affine import Affine

import terraflow
from benchmarks.timing import ceiling, print_times, processor, side_by_side
from benchmarks.workload import CHANNELS, CLASSES, DATES, QUOTA
from terraflow.models.config import ModelConfig
from terraflow.models.folder import build_network, save_model
from terraflow.models.precision import has_bfloat16
from terraflow.models.terramind.checkpoint import MODALITIES
from terraflow.training.start import MOST_SLOTS


def generate_scene(folder, side, dates=DATES):
    random = np.random.default_rng(0)
    grid = {"width": side, "height": side, "crs": "EPSG:32633", "transform": Affine(10, 0, 5e5, 0, -10, 5e6)}
    for name, mean, spread, dtype in (("S2L2A", 2000, 300, "uint16"), ("S1GRD", -15, 3, "float32")):
        (folder / name).mkdir(parents=True)
        for step in range(dates):
            path = folder / name / f"{date(2024, 3, 1) + timedelta(240 * step // dates)}.tif"
            with rasterio.open(path, "w", count=CHANNELS[name], dtype=dtype, tiled=True, **grid) as file:
                file.write(random.normal(mean, spread, (CHANNELS[name], side, side)).astype(dtype))


def random_model(folder, size, window, dates=DATES, **changes):
    """As `train` describes it by default, but for the weights."""
    modalities = {name: MODALITIES[name] for name in CHANNELS}
    slots = tuple(np.linspace(60, 300, min(dates, MOST_SLOTS)))
    config = ModelConfig(
        size=size, fusion="early", concat_dates=None, window=window, pixel_size=10, modalities=modalities,
        classes=range(CLASSES), colours={}, slots=dict.fromkeys(CHANNELS, slots), blend=(0.3, 0.3, 0.3),
        quota=QUOTA,
    ).model_copy(update=changes)  # fmt: skip
    save_model(folder, config, build_network(config), report="")
    return folder


def ask(peer, **job):
    print(json.dumps(job), file=peer.stdin, flush=True)
    assert "done\n" in peer.stdout


def measure(folder, arguments):
    generate_scene(folder / "scene", arguments.side)
    script = Path(__file__).with_name("mapping_peer.py")
    command = [arguments.peer, script, arguments.size, str(CLASSES), folder / "scene", folder / "peer.tif"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        jobs = {"TerraTorch, late fusion, float32": partial(ask, peer, bfloat16=False)}
        # Without instructions for it, bfloat16 is no contender.
        if has_bfloat16(torch.device("cpu")):
            jobs["TerraTorch, late fusion, bfloat16"] = partial(ask, peer, bfloat16=True)
        for window in arguments.windows:
            model = random_model(folder / f"model-{window}", arguments.size, window)
            jobs[f"terraflow, {window} px windows"] = partial(
                terraflow.predict, model, folder / "scene", folder / "map.tif"
            )
        print_times(f"{arguments.size}, {arguments.side**2 / 1e4:.0f} km²", side_by_side(jobs, arguments.rounds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the Python of TerraTorch's environment")
    parser.add_argument("--size", default="tiny", choices=["tiny", "base"])
    parser.add_argument("--side", type=int, default=1200)
    parser.add_argument("--windows", nargs="+", type=int, default=[224, 64])
    parser.add_argument("--rounds", type=int, default=3)
    print(f"{processor()}; matrix products reach {ceiling():.0f} GFLOP/s in float32")
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args())
