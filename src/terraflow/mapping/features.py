"""Tiles of a model's features."""

import math
from itertools import product
from types import SimpleNamespace

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, part
from terraflow.data.observations import Sample, cut, observed
from terraflow.data.scene import Scene
from terraflow.mapping.tiles import Index, Sums, Tiles
from terraflow.models.embedders import Patches, Pixels, Samples
from terraflow.models.pixel.series import PixelSeries
from terraflow.models.precision import best_device

TILE_BYTES, LARGEST_TILE = 64 * 2**20, 512


class FeatureTiles(Tiles):
    """Windows lie side by side: features of two windows are no answers that could be blended."""

    def __init__(
        self, embedder: Patches | Pixels | Samples, version: object, scene: Scene, metres: float | None, year: int
    ) -> None:
        self.embedder, self.scene, self.year, self.planes = embedder, scene, year, 1 + embedder.width
        self.engine = SimpleNamespace(
            version=(version, type(embedder).__name__),
            weight_bytes=sum(each.nbytes for each in embedder.network.parameters()),
        )
        self.bands = {name: bands for name, bands in embedder.config.bands.items() if name in scene.layers}
        self.pixels = at_pixel_size(scene.grid, metres) if metres else scene.grid
        scale = embedder.scale
        shape = -(-self.pixels.height // scale), -(-self.pixels.width // scale)
        self.grid = GeoBox(shape, self.pixels.affine @ Affine.scale(scale), self.pixels.crs)
        self.bytes_per_pixel = 2 * scale**2 * scene.bytes_per_pixel(self.bands) + 12 * self.planes
        rough = min(scale * math.isqrt(TILE_BYTES // self.bytes_per_pixel), LARGEST_TILE)
        self.side = max(rough // embedder.window, 1) * embedder.window // scale

    def read(self, index: Index) -> tuple[Sample, np.ndarray] | None:
        scale = self.embedder.scale
        grid = part(self.pixels, *(scale * each for each in (*self.corner(index), self.side, self.side)))
        if not (wanted := self.scene.wanted(grid)).any():
            return None
        sample = self.scene.read(grid, self.bands)
        seen = observed(sample) & wanted
        for axis in (0, 1):
            seen = np.logical_or.reduceat(seen, np.arange(0, seen.shape[axis], scale), axis)
        return (sample, seen) if seen.any() else None

    def compute(self, index: Index, content: tuple[Sample, np.ndarray]) -> Sums:
        (sample, seen), embedder = content, self.embedder
        if isinstance(embedder, Samples):
            series = PixelSeries(embedder.config.modalities, embedder.config.season, seen.size)
            series.add_pixels(sample, np.arange(seen.size), self.year)
            features = embedder(series).reshape(-1, *seen.shape)
        else:
            features, side = (
                np.zeros((embedder.width, self.side, self.side), np.float32),
                embedder.window // embedder.scale,
            )
            for top, left in product(*(range(0, length, side) for length in seen.shape)):
                if seen[top : top + side, left : left + side].any():
                    window = cut(sample, embedder.scale * top, embedder.scale * left, embedder.window)
                    features[:, top : top + side, left : left + side] = embedder([window], best_device())[0].cpu()
        return np.vstack([seen[None], np.where(seen, features[:, : seen.shape[0], : seen.shape[1]], 0)])
