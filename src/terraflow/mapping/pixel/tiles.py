"""A pixel model's tiles, for one season."""

import math

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.external_mask import ExternalMask
from terraflow.data.scene import Scene
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.mapping.tiles import Index, Sums, Tiles
from terraflow.models.past import Past, PastLayer
from terraflow.models.pixel.series import PixelSeries

TILE_BYTES = 128 * 2**20
LARGEST_TILE = 512

# Which pixels are masked; and those to compute, with their series and history.
Content = tuple[np.ndarray, tuple[np.ndarray, PixelSeries, Past] | None]


class PixelTiles(Tiles):
    """`scene` is cut down to the season, and `grid` is that of all seasons."""

    def __init__(
        self, engine: PixelEngine, scene: Scene, grid: GeoBox, past: PastLayer, mask: ExternalMask | None
    ) -> None:
        self.engine, self.scene, self.grid, self.past, self.mask, self.year = engine, scene, grid, past, mask, past.year
        config, self.planes = engine.config, 1 + max(len(engine.classes.codes), 1)
        binned = 4 * config.season.steps * sum(map(len, config.bands.values()))
        self.bytes_per_pixel = scene.bytes_per_pixel(config.bands) + binned + 16 * len(config.classes)
        # A power of two keeps to the files' own blocks.
        self.side = min(1 << max(math.isqrt(TILE_BYTES // self.bytes_per_pixel).bit_length() - 1, 0), LARGEST_TILE)

    def read(self, index: Index) -> Content | None:
        """Where all is masked, no imagery is read."""
        config, window = self.engine.config, self.grid_of(index)
        if not (wanted := self.scene.wanted(window).ravel()).any():
            return None
        masked = np.zeros_like(wanted)
        if self.mask:
            masked = self.mask.read(window, self.year if config.yearly else None) & wanted
        if not (pixels := np.flatnonzero(wanted & ~masked)).size:
            return masked, None
        series = PixelSeries(config.modalities, config.season, len(pixels))
        series.add_pixels(self.scene.read(window, config.bands), pixels, self.year)
        return masked, (pixels, series, self.past.reader.read(self.past.archives, window, self.year)[pixels])

    def compute(self, index: Index, content: Content) -> Sums:
        masked, unmasked = content
        result = self.engine.blank(masked)
        if unmasked:
            pixels, series, past = unmasked
            seen = np.flatnonzero(series.observed())
            result[:, pixels[seen]] = self.engine(series, past, seen)
        return np.vstack([~np.isnan(result[:1]), np.nan_to_num(result)]).reshape(-1, *self.grid_of(index).shape.yx)

    def version(self) -> object:
        years = range(self.year - self.past.reader.depth, self.year + 1)
        return super().version(), self.past.version(), self.mask and [self.mask.version(year) for year in years]
