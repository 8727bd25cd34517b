"""An image model's tiles: the windows that start in each."""

import math
from itertools import product

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, part
from terraflow.data.observations import Sample, cut, observed
from terraflow.data.scene import Scene
from terraflow.mapping.engine import Engine
from terraflow.mapping.lattice import Axis, taper
from terraflow.mapping.tiles import Index, Sums, Tiles
from terraflow.models.past import PastLayer

TILE_BYTES = 32 * 2**20
LARGEST_TILE = 512
PIXELS_PER_TOKEN = 256


class WindowTiles(Tiles):
    def __init__(self, engine: Engine, scene: Scene, grid: GeoBox | None = None, past: PastLayer | None = None) -> None:
        """With years, `scene` is cut down to the season, and `grid` is that of all seasons."""
        self.engine, self.scene, self.config, self.past = engine, scene, engine.config, past
        self.grid = grid or at_pixel_size(scene.grid, self.config.pixel_size)
        self.planes = 1 + self.config.outputs
        self.bytes_per_pixel = (
            scene.bytes_per_pixel(self.config.bands) + 12 * self.planes + (past.reader.depth * 9 if past else 0)
        )
        rough = min(math.isqrt(TILE_BYTES // self.bytes_per_pixel), LARGEST_TILE)
        self.rows, self.columns = (Axis(length, self.config.window, rough) for length in self.grid.shape.yx)
        self.side, self.reach = self.rows.tile, self.config.window - self.rows.stride

    def read(self, index: Index) -> tuple[Sample, np.ndarray] | None:
        """The imagery under the windows, and where it is to be mapped."""
        tops, lefts = self._starts(index)
        if not tops or not lefts:
            return None
        window = self.config.window
        grid = part(self.grid, *self.corner(index), tops[-1] + window, lefts[-1] + window)
        if not (wanted := self.scene.wanted(grid)).any():
            return None
        sample = self.scene.read(grid, self.config.bands) | (self.past.read(grid) if self.past else {})
        return (sample, seen) if (seen := observed(sample) & wanted).any() else None

    def compute(self, index: Index, content: tuple[Sample, np.ndarray]) -> Sums:
        (sample, seen), (tops, lefts), window = content, self._starts(index), self.config.window
        corners = [(y, x) for y, x in product(tops, lefts) if seen[y : y + window, x : x + window].any()]
        sums = np.zeros((self.planes, tops[-1] + window, lefts[-1] + window), np.float32)
        quota = self.config.quota or {}
        images = sum(quota.get(name) or layer.valid.any(axis=(1, 2)).sum() for name, layer in sample.items())
        tokens = max(int(images), 1) * window**2 // PIXELS_PER_TOKEN
        size, weights = max(1, self.engine.tokens_per_batch // tokens), taper(window)
        batches = [corners[start : start + size] for start in range(0, len(corners), size)]
        found = self.engine.answer_all([[cut(sample, y, x, window) for y, x in batch] for batch in batches])
        for batch, results in zip(batches, found, strict=True):
            for (y, x), answers in zip(batch, results, strict=True):
                sums[0, y : y + window, x : x + window] += weights
                sums[1:, y : y + window, x : x + window] += answers * weights
        return np.asarray(sums[:, : seen.shape[0], : seen.shape[1]] * seen)

    def version(self) -> object:
        return super().version(), self.past and self.past.version()

    def _starts(self, index: Index) -> tuple[list[int], list[int]]:
        top, left = self.corner(index)
        tops, lefts = self.rows.starts_in(index[0]), self.columns.starts_in(index[1])
        return [start - top for start in tops], [start - left for start in lefts]
