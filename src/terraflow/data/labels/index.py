"""Where the labels are."""

from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import blocks, overlap
from terraflow.data.labels.base import Labels
from terraflow.data.limits import require_within_limit

CELL = 16


@dataclass(frozen=True)
class LabelIndex:
    """How many pixels of each class lie in each cell of CELL pixels a side: one entry per cell and class."""

    rows: np.ndarray
    columns: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


def index_labels(labels: Labels, grid: GeoBox, measures: bool = False) -> LabelIndex:
    """Values all count as the class 0."""
    parts = [(np.zeros(0, np.int64),) * 4]
    for top, left, block in blocks(grid, 128 * CELL):
        if not overlap(block, labels.grid):
            continue
        codes = labels.read(block)
        rows, columns = np.nonzero(~np.isnan(codes))
        labelled = np.zeros(len(rows)) if measures else codes[rows, columns]
        classes = np.unique(labelled)
        require_within_limit(len(classes), "classes", labels.path)
        shape = (-(-block.height // CELL), -(-block.width // CELL), max(len(classes), 1))
        counts = np.bincount(
            np.ravel_multi_index((rows // CELL, columns // CELL, classes.searchsorted(labelled)), shape)
        )
        row, column, position = np.unravel_index(np.flatnonzero(counts), shape)
        parts.append((row + top // CELL, column + left // CELL, classes[position].astype(np.int64), counts[counts > 0]))
    return LabelIndex(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
