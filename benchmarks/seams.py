"""Whether the borders of windows show in a trained model's maps of the `floods` test scenes."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

import terraflow
from benchmarks.accuracy import floods
from terraflow.mapping.lattice import Axis
from terraflow.models.folder import load_model
from terraflow.nn.sizes import PATCH


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def measure(model):
    """Borders lie between patches, so they are held against the other lines between patches."""
    *_, scenes, labels = floods(Path(os.environ["TERRAFLOW_TEST_DATA"]))
    with TemporaryDirectory() as folder:
        maps, truths = (np.stack([*map(read, paths)]) for paths in (terraflow.predict(model, scenes, folder), labels))
    maps, truths = (np.concatenate([each, each.mT]) for each in (maps, truths))
    side, window = maps.shape[-1], load_model(model).config.window
    borders = {edge for start in Axis(side, window, side).starts for edge in (start, start + window)} - {0, side}
    lines = {"window borders": borders, "other patch borders": set(range(PATCH, side, PATCH)) - borders}
    for name, own in (lines | {"all other lines": set(range(1, side)) - borders}).items():
        at = np.array(sorted(own))
        changes, true_changes = ((each[..., at] != each[..., at - 1]).mean() for each in (maps, truths))
        errors = (maps != truths)[..., [*at, *(at - 1)]].mean()
        print(f"{name}: class changes {changes:.2%} (in the labels {true_changes:.2%}), errors {errors:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as out/accuracy/floods-0/model")
    measure(parser.parse_args().model)
