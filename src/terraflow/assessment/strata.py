"""A class map's strata: their true areas, and a random sample of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox
from pyproj import Transformer
from scipy.ndimage import zoom

from terraflow.data.grid import blocks, longitudes_and_latitudes
from terraflow.data.labels.base import Labels
from terraflow.errors import UserError

BLOCK, MEASURED = 1024, 65
# What Olofsson et al. (2014) advise for a rare class.
ENOUGH = 50


def pixel_areas(grid: GeoBox, most: int = MEASURED) -> np.ndarray:
    """Square metres on the ellipsoid. They change slowly, so between `most` pixels a side they are interpolated."""
    rows, columns = np.meshgrid(*(np.linspace(0, side - 1, min(side, most)) for side in grid.shape.yx), indexing="ij")
    to_space = Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)

    def position(down: float, right: float) -> np.ndarray:
        places = longitudes_and_latitudes(grid, rows.ravel() + down, columns.ravel() + right)
        return np.column_stack(to_space.transform(places[:, 0], places[:, 1], np.zeros(len(places))))

    with np.errstate(invalid="ignore"):
        sides = position(1, 0.5) - position(0, 0.5), position(0.5, 1) - position(0.5, 0)
        areas = np.linalg.norm(np.cross(*sides), axis=1).reshape(rows.shape)
    if areas.shape == grid.shape.yx:
        return np.where(np.isfinite(areas), areas, 0)
    # A map of the world has corners that lie off it.
    if not np.isfinite(areas).all():
        return pixel_areas(grid, BLOCK)
    return np.asarray(zoom(areas, np.divide(grid.shape.yx, areas.shape), order=1, mode="nearest"))


@dataclass(frozen=True)
class Strata:
    maps: Sequence[Labels]
    hectares: dict[int, float]  # by class
    pixels: dict[int, int]

    @classmethod
    def of(cls, maps: Sequence[Labels]) -> "Strata":
        hectares, pixels = Counter[int](), Counter[int]()
        for *_, codes, areas in _blocks(maps):
            found, positions = np.unique(codes[mapped := ~np.isnan(codes)], return_inverse=True)
            for total, weights in ((hectares, areas[mapped] / 1e4), (pixels, None)):
                total.update(
                    dict(zip(found.astype(int).tolist(), np.bincount(positions, weights).tolist(), strict=True))
                )
        if not pixels:
            raise UserError(f"{maps[0].path} is all nodata. Give a map with classes.")
        return cls(maps, dict(sorted(hectares.items())), dict(sorted(pixels.items())))

    def allocation(self, size: int) -> dict[int, int]:
        """Up to half of the sample is shared out evenly, so that rare classes are measured too; the rest by area."""
        room, shares = np.array(list(self.pixels.values())), np.array(list(self.hectares.values()))
        if not 2 * len(room) <= size <= room.sum():
            raise UserError(
                f"--size {size} does not suit {self.maps[0].path}, which has {len(room)} classes and {room.sum():,} "
                f"pixels. Give at least two for each class; {min(2 * ENOUGH * len(room), room.sum())} is a good start."
            )
        counts = np.minimum(max(min(ENOUGH, size // (2 * len(room))), 2), room)
        while left := size - counts.sum():
            wanted = left * (open_shares := shares * (counts < room)) / open_shares.sum()
            more = wanted.astype(int)
            more[np.argsort(more - wanted, kind="stable")[: left - more.sum()]] += 1
            counts = np.minimum(counts + more, room)
        return dict(zip(self.pixels, counts.tolist(), strict=True))

    def draw(self, size: int, seed: int) -> np.ndarray:
        """Longitudes and latitudes of pixel centres, shuffled. Within a class, a pixel's chance goes by its area."""
        random, counts = np.random.default_rng(seed), self.allocation(size)
        leaders = dict.fromkeys(counts, np.zeros((0, 3)))
        for grid, codes, areas in _blocks(self.maps):
            # Each pixel runs a race at a pace in proportion to its area, and the first ones are taken.
            times = (random.exponential(size=codes.shape) / areas.clip(min=1e-12)).ravel()
            for code in np.unique(codes[~np.isnan(codes)]).astype(int).tolist():
                runners = np.flatnonzero(codes == code)
                first = runners[np.argpartition(times[runners], min(counts[code], len(runners)) - 1)[: counts[code]]]
                places = longitudes_and_latitudes(grid, *(np.array(np.divmod(first, grid.width)) + 0.5))
                both = np.vstack([leaders[code], np.column_stack([times[first], places])])
                leaders[code] = both[np.argsort(both[:, 0])[: counts[code]]]
        return random.permutation(np.vstack(list(leaders.values()))[:, 1:])


def _blocks(maps: Sequence[Labels]) -> Iterator[tuple[GeoBox, np.ndarray, np.ndarray]]:
    for raster in maps:
        for *_, block in blocks(raster.grid, BLOCK):
            if not np.isnan(codes := raster.read(block)).all():
                yield block, codes, pixel_areas(block)
