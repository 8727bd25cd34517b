"""One labelled scene, and the reading of its windows."""

from copy import copy
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import part
from terraflow.data.labels.base import Labels
from terraflow.data.labels.index import CELL, LabelIndex
from terraflow.data.observations import Observations, Sample, cut, observed
from terraflow.data.reading import Reading
from terraflow.data.scene import Bands, Scene
from terraflow.models.past import PastLayer

# Files are decoded in blocks of about this size, however small the window.
CHUNK_SIDES = (512, 256, 128)
CHUNK_BYTES, CHUNKS_KEPT = 110 * 10**6, 6
DENSE = 1 / 8  # of a chunk's cells


@dataclass(eq=False)
class Site:
    """It is kept in memory if `resident`. Otherwise it is read in chunks if its labels are dense, or else by window."""

    scene: Scene  # with years, one season of it
    labels: Labels
    grid: GeoBox
    index: LabelIndex
    bands: Bands
    classes: np.ndarray  # none, for values
    resident: bool
    year: int | None = None

    def __post_init__(self) -> None:
        self.past: PastLayer | None = None
        self._whole = self.read(self.grid) if self.resident else None
        self.training_cells = self._cells(slice(None))  # rows of (row, column)
        self.validation_cells = self.training_cells[:0]
        self._held_out = np.zeros([-(-length // CELL) for length in self.grid.shape.yx], bool)
        self.chunk = 0 if self.resident else self._chunk_side()

    def split(self, held_out: np.ndarray) -> "Site":
        """`held_out` flags the entries of its index. The imagery in memory is shared."""
        site = copy(self)
        site.training_cells, site.validation_cells = self._cells(~held_out), self._cells(held_out)
        site._held_out = np.zeros_like(self._held_out)
        site._held_out[tuple(site.validation_cells.T)] = True
        return site

    def with_past(self, past: PastLayer) -> "Site":
        site = copy(self)
        site.past = past
        site._whole = self._whole and (self._whole[0] | past.read(self.grid), self._whole[1])
        return site

    def _cells(self, entries: np.ndarray | slice) -> np.ndarray:
        return np.unique(np.column_stack([self.index.rows, self.index.columns])[entries], axis=0)

    @property
    def images(self) -> dict[str, int]:
        """Of each modality. Where it is known which are wholly hidden, those do not count."""
        if self._whole:
            return {name: int(self._whole[0][name].valid.any(axis=(1, 2)).sum()) for name in self.scene.layers}
        return {name: layer.images for name, layer in self.scene.layers.items()}

    @property
    def held_out_pixels(self) -> int:
        return int(self.index.counts[self._held_out[self.index.rows, self.index.columns]].sum())

    def cells_around(self, cell: np.ndarray) -> np.ndarray:
        """The training cells in the same chunk."""
        side = self.chunk // CELL
        start, end = self.training_cells[:, 0].searchsorted(side * (cell[0] // side + np.arange(2)))
        row = self.training_cells[start:end]
        return np.asarray(row[row[:, 1] // side == cell[1] // side])

    def window(self, top: int, left: int, side: int, validation: bool) -> tuple[Sample, np.ndarray]:
        """The imagery, and each pixel's value or class index: NaN if it has none on the wanted side of the split."""
        (whole, all_targets), y, x = self._at_hand(top, left, side) or (
            self.read(part(self.grid, top, left, side, side)),
            0,
            0,
        )
        targets = all_targets[y : y + side, x : x + side]
        height, width = targets.shape
        held_out = self._held_out[(top + np.arange(height)) // CELL][:, (left + np.arange(width)) // CELL]
        padded = np.full((side, side), np.nan, np.float32)
        padded[:height, :width] = np.where(held_out == validation, targets, np.nan)
        return cut(whole, y, x, side), padded

    def imagery(self, modality: str, top: int, left: int, side: int) -> Observations:
        if found := self._at_hand(top, left, side):
            (whole, _), y, x = found
            return whole[modality].take(slice(y, y + side), slice(x, x + side))
        return self.scene.layers[modality].read(Reading(part(self.grid, top, left, side, side)), self.bands[modality])

    def read(self, grid: GeoBox) -> tuple[Sample, np.ndarray]:
        sample, codes = self.scene.read(grid, self.bands), self.labels.read(grid)
        if self.classes.size:
            codes = np.where(np.isin(codes, self.classes), self.classes.searchsorted(codes), np.nan)
        targets = np.where(observed(sample), codes, np.nan).astype(np.float32)
        return sample | (self.past.read(grid) if self.past else {}), targets

    def _at_hand(self, top: int, left: int, side: int) -> tuple[tuple[Sample, np.ndarray], int, int] | None:
        """The scene or the chunk that holds a window, and the window's corner in it."""
        if self._whole:
            return self._whole, top, left
        if not self.chunk or max(top % self.chunk, left % self.chunk) + side > self.chunk:
            return None
        return read_chunk(self, top // self.chunk, left // self.chunk), top % self.chunk, left % self.chunk

    def _chunk_side(self) -> int:
        size = self.scene.bytes_per_pixel(self.bands) + 4
        side = next((side for side in CHUNK_SIDES if side**2 * size <= CHUNK_BYTES), 0)
        if not side or max(self.grid.shape.yx) <= side:
            return 0
        cells = self.training_cells
        chunks = np.unique(cells // (side // CELL), axis=0)
        return side if len(cells) >= DENSE * len(chunks) * (side // CELL) ** 2 else 0


@lru_cache(maxsize=CHUNKS_KEPT)
def read_chunk(site: Site, row: int, column: int) -> tuple[Sample, np.ndarray]:
    return site.read(part(site.grid, row * site.chunk, column * site.chunk, site.chunk, site.chunk))
