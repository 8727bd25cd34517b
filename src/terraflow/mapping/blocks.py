"""A block of the map, as a pure function of model, scene and block index."""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, part
from terraflow.data.observations import cut, observed
from terraflow.data.scene import Scene
from terraflow.mapping.engine import Engine
from terraflow.mapping.lattice import Axis, taper

if TYPE_CHECKING:
    from jaxtyping import Float

Index = tuple[int, int]

BLOCK_BYTES = 256 * 2**20
LARGEST_BLOCK = 1024
PIXELS_PER_TOKEN = 256


class Blocks:
    """`blocks[row, column]` is that block's class probabilities or values, NaN where nothing was observed.

    A block is the sum of its own windows and of what the windows above and to the left reach into it. That overhang is
    kept until it is used, so in reading order each window runs once. Any other order gives the same numbers.
    """

    def __init__(self, engine: Engine, scene: Scene) -> None:
        self.engine, self.scene, self.config = engine, scene, engine.config
        self.grid = at_pixel_size(scene.grid, self.config.pixel_size)
        bytes_per_pixel = scene.bytes_per_pixel(self.config.bands) + 12 * (self.config.outputs + 1)
        side = min(math.isqrt(BLOCK_BYTES // bytes_per_pixel), LARGEST_BLOCK)
        self.rows, self.columns = (Axis(length, self.config.window, side) for length in self.grid.shape.yx)
        self.indexes = list(product(range(self.rows.blocks), range(self.columns.blocks)))
        self._overhang: dict[tuple[Index, Index], np.ndarray] = {}

    def corner(self, index: Index) -> tuple[int, int]:
        return index[0] * self.rows.block, index[1] * self.columns.block

    def grid_of(self, index: Index) -> GeoBox:
        return part(self.grid, *self.corner(index), self.rows.block, self.columns.block)

    def __getitem__(self, index: Index) -> Float[np.ndarray, "output row column"]:
        total = np.zeros((self.config.outputs + 1, *self.grid_of(index).shape.yx), np.float32)
        rows, columns = (range(max(position - 1, 0), position + 1) for position in index)
        for source in product(rows, columns):
            if (source, index) not in self._overhang:
                self._share_out(source)
            piece = self._overhang.pop((source, index))
            total[:, : piece.shape[1], : piece.shape[2]] += piece
        with np.errstate(invalid="ignore"):
            return np.asarray(total[1:] / total[0])

    def _share_out(self, source: Index) -> None:
        sums, side = self._window_sums(source), self.rows.block
        for down, right in product((0, 1), repeat=2):
            piece = sums[:, down * side : (down + 1) * side, right * side : (right + 1) * side]
            self._overhang[source, (source[0] + down, source[1] + right)] = piece.copy()

    def _window_sums(self, index: Index) -> Float[np.ndarray, "output row column"]:
        """The weights of the windows that start in a block, then their weighted answers, wherever they reach."""
        window, (top, left) = self.config.window, self.corner(index)
        tops = [start - top for start in self.rows.starts_in(index[0])]
        lefts = [start - left for start in self.columns.starts_in(index[1])]
        if not tops or not lefts:
            return np.zeros((self.config.outputs + 1, 0, 0), np.float32)
        area = part(self.grid, top, left, tops[-1] + window, lefts[-1] + window)
        sample = self.scene.read(area, self.config.bands)
        seen = observed(sample)
        corners = [(y, x) for y, x in product(tops, lefts) if seen[y : y + window, x : x + window].any()]

        sums = np.zeros((self.config.outputs + 1, tops[-1] + window, lefts[-1] + window), np.float32)
        images = sum(layer.valid.any(axis=(1, 2)).sum() for layer in sample.values())
        tokens = max(int(images), 1) * window**2 // PIXELS_PER_TOKEN
        size, weights = max(1, self.engine.tokens_per_batch // tokens), taper(window)
        for batch in (corners[start : start + size] for start in range(0, len(corners), size)):
            results = self.engine([cut(sample, y, x, window) for y, x in batch])
            for (y, x), answers in zip(batch, results, strict=True):
                sums[0, y : y + window, x : x + window] += weights
                sums[1:, y : y + window, x : x + window] += answers * weights
        return np.asarray(sums[:, : area.height, : area.width] * seen)
