"""Raster labels: finding them, reading them, and an index of where they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import blocks
from terraflow.data.raster import Raster, open_raster
from terraflow.errors import UserError, listing
from terraflow.settings import AnyPath

CELL = 16
MOST_CLASSES = 1000


def find_labels(labels: AnyPath, folders: Sequence[Path]) -> list[Path]:
    """Each scene's label file: its own, if `labels` names a file in the scenes, or else the one given."""
    path = Path(labels)
    own = [folder / path for folder in folders]
    explicit = path.is_absolute() or str(labels).startswith(("./", "../"))
    if not explicit and all(file.is_file() for file in own):
        return own
    if path.is_file() and (explicit or not any(file.is_file() for file in own)):
        return [path] * len(folders)
    if explicit:
        raise UserError(f"{path} does not exist. Give --labels a raster, or the name of a file in every scene.")
    lacking = [folder for folder, file in zip(folders, own, strict=True) if not file.is_file()]
    raise UserError(
        f"There is no {path} in {listing(lacking, 3)}. Give --labels a raster, or the name of a file in every scene."
    )


def open_labels(path: Path) -> Raster:
    raster = open_raster(path)
    if len(raster.descriptions) > 1:
        raise UserError(f"{path} has {len(raster.descriptions)} bands. Labels are one band of class codes.")
    return raster


def read_codes(raster: Raster, grid: GeoBox) -> np.ndarray:
    """Class codes on `grid`, NaN where there is none."""
    codes: np.ndarray = raster.read(grid, codes=True)[0]
    if (fractions := codes[np.floor(codes) < codes]).size:
        raise UserError(
            f"{raster.path} holds {fractions[0]:g}, and class codes are whole numbers. "
            "If it was resampled, do that again with nearest neighbour."
        )
    return codes


def refuse_too_many(classes: np.ndarray, path: Path) -> None:
    if len(classes) > MOST_CLASSES:
        raise UserError(
            f"{path} brings the number of classes over {MOST_CLASSES:,}. It should hold class codes, "
            "not parcel numbers or measurements."
        )


@dataclass(frozen=True)
class LabelIndex:
    """How many pixels of each class lie in each cell of CELL pixels a side: one entry per cell and class."""

    rows: np.ndarray
    columns: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


def index_labels(raster: Raster, grid: GeoBox) -> LabelIndex:
    parts = []
    for top, left, block in blocks(grid, 128 * CELL):
        codes = read_codes(raster, block)
        rows, columns = np.nonzero(~np.isnan(codes))
        labelled = codes[rows, columns]
        classes = np.unique(labelled)
        refuse_too_many(classes, raster.path)
        shape = (-(-block.height // CELL), -(-block.width // CELL), max(len(classes), 1))
        counts = np.bincount(
            np.ravel_multi_index((rows // CELL, columns // CELL, classes.searchsorted(labelled)), shape)
        )
        row, column, position = np.unravel_index(np.flatnonzero(counts), shape)
        parts.append((row + top // CELL, column + left // CELL, classes[position].astype(np.int64), counts[counts > 0]))
    return LabelIndex(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
