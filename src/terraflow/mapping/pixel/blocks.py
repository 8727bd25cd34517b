"""A block of one season's map, as a pure function of model, scene, history and block index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.archive import Archive
from terraflow.data.external_mask import ExternalMask
from terraflow.data.grid import part
from terraflow.data.scene import Scene
from terraflow.mapping.blocks import BLOCK_BYTES, Index
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.models.pixel.past import PastReader
from terraflow.models.pixel.series import PixelSeries

LARGEST_BLOCK = 512


@dataclass(frozen=True)
class PixelBlocks:
    engine: PixelEngine
    scene: Scene  # in its season
    grid: GeoBox
    year: int
    reader: PastReader
    archives: Sequence[Archive]
    mask: ExternalMask | None

    @cached_property
    def side(self) -> int:
        config = self.engine.config
        binned = 4 * config.season.steps * sum(map(len, config.bands.values()))
        side = math.isqrt(BLOCK_BYTES // (self.scene.bytes_per_pixel(config.bands) + binned + 16 * len(config.classes)))
        # A power of two keeps to the files' own tiles.
        return min(1 << max(side.bit_length() - 1, 0), LARGEST_BLOCK)

    @cached_property
    def indexes(self) -> list[Index]:
        rows, columns = (range(-(-length // self.side)) for length in self.grid.shape.yx)
        return list(product(rows, columns))

    def corner(self, index: Index) -> tuple[int, int]:
        return index[0] * self.side, index[1] * self.side

    def __getitem__(self, index: Index) -> np.ndarray:
        """Each class's probability, or the value; NaN where nothing was observed. Masked pixels are never computed."""
        config, window = self.engine.config, part(self.grid, *self.corner(index), self.side, self.side)
        masked = np.zeros(window.height * window.width, bool)
        if self.mask:
            masked = self.mask.read(window, self.year if config.yearly else None)
        result, pixels = self.engine.blank(masked), np.flatnonzero(~masked)
        if pixels.size:
            series = PixelSeries(config.modalities, config.season, len(pixels))
            series.add_pixels(self.scene.read(window, config.bands), pixels, self.year)
            seen = np.flatnonzero(series.observed())
            past = self.reader.read(self.archives, window, self.year)[pixels]
            result[:, pixels[seen]] = self.engine(series, past, seen)
        return result.reshape(-1, *window.shape.yx)

    def version(self) -> object:
        """Something that changes when the map would."""
        years = range(self.year - self.reader.depth, self.year)
        history = [archive.version(year) for archive in self.archives for year in years]
        masks = self.mask and [self.mask.version(year) for year in (*years, self.year)]
        return (
            self.engine.version,
            self.scene.version(),
            tuple(self.grid.affine),
            self.grid.shape,
            history,
            masks,
            self.reader.renamed,
        )
