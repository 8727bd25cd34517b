"""Whether the borders of windows show in a trained model's maps of the `floods` test scenes."""

import argparse
import os
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

import terraflow
from benchmarks.accuracy import floods
from terraflow.mapping.lattice import Axis, overlap_of
from terraflow.models.folder import load_model
from terraflow.nn.sizes import PATCH


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def cropped_maps(model, scenes, labels, shift):
    """Without the first `shift` rows and columns."""
    boxes = []
    for path in labels:
        with rasterio.open(path) as file:
            left, bottom, right, top = file.window_bounds(((shift, file.height), (shift, file.width)))
            boxes.append(gpd.GeoSeries([shapely.box(left, bottom, right, top).buffer(-1)], crs=file.crs))
    with TemporaryDirectory() as folder:
        maps = np.stack([*map(read, terraflow.predict(model, scenes, folder, area=pd.concat(boxes)))])
    return maps, np.stack([read(path)[shift:, shift:] for path in labels])


def measure(model):
    """Borders lie between patches, so they are held against the other lines between patches.

    The windows are moved over the ground patch by patch, so that every line is a border in some maps and not in others.
    """
    *_, scenes, labels = floods(Path(os.environ["TERRAFLOW_TEST_DATA"]))
    window, rates = load_model(model).config.window, defaultdict(list)
    for shift in range(0, window - overlap_of(window), PATCH):
        maps, truths = cropped_maps(model, scenes, labels, shift)
        side = maps.shape[-1]
        borders = {edge for start in Axis(side, window, side).starts for edge in (start, start + window)}
        for line, (own, truth) in product(range(PATCH, side, PATCH), ((maps, truths), (maps.mT, truths.mT))):
            changes, errors = own[..., line] != own[..., line - 1], (own != truth)[..., line - 1 : line + 1]
            rates[line + shift, line in borders].append([changes.mean(axis=1), errors.mean(axis=(1, 2))])
    lines = [line for line, is_border in rates if is_border and (line, False) in rates]
    inside, on_borders = (np.mean([np.mean(rates[line, kind], axis=0) for line in lines], axis=0) for kind in (0, 1))
    for name, first, second in zip(("class changes", "errors"), on_borders, inside, strict=True):
        doubt = np.std(first - second, ddof=1) / len(scenes) ** 0.5
        print(f"{name}: {first.mean():.2%} on borders, {second.mean():.2%} inside; standard error {doubt:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as out/accuracy/floods-0/model")
    measure(parser.parse_args().model)
