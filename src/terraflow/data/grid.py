"""Questions about grids."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from odc.geo.geobox import GeoBox, geobox_union_conservative
from odc.geo.geom import Geometry
from pyproj import Geod

PIXEL_SIZE_TOLERANCE = 0.25


@lru_cache(maxsize=4096)
def pixel_size(grid: GeoBox) -> float:
    """The side, in metres on the ground, of a square as large as the grid's central pixel."""
    row, column = grid.height // 2, grid.width // 2
    outline = grid[row : row + 1, column : column + 1].extent.to_crs("EPSG:4326")
    area, _ = Geod(ellps="WGS84").geometry_area_perimeter(outline.geom)
    return math.sqrt(abs(area))


def at_pixel_size(grid: GeoBox, metres: float) -> GeoBox:
    """The grid itself if its pixels are about that size, or else the same area in such pixels."""
    ratio = pixel_size(grid) / metres
    if abs(ratio - 1) <= PIXEL_SIZE_TOLERANCE:
        return grid
    return grid.zoom_to((max(1, round(grid.height * ratio)), max(1, round(grid.width * ratio))))


def covering(grids: Sequence[GeoBox]) -> GeoBox:
    """The commonest of the grids, grown to cover them all."""
    counts = Counter(grids)
    (base, _), *others = counts.most_common()
    return geobox_union_conservative([base, *(base.enclosing(footprint(grid, base)) for grid, _ in others)])


def footprint(grid: GeoBox, seen_from: GeoBox) -> Geometry:
    """The grid's outline in another's CRS, a hair inside, so that grids which only touch do not overlap."""
    assert seen_from.crs is not None
    outline = grid.extent.buffer(-0.01 * abs(grid.resolution.x))
    if grid.crs == seen_from.crs:
        return outline
    return outline.segmented(outline.boundary.length / 64).to_crs(seen_from.crs)


def overlap(first: GeoBox, second: GeoBox) -> bool:
    if first == second:
        return True
    # A small outline survives the move into a large grid's CRS; the whole world does not fit a UTM zone.
    small, large = sorted([first, second], key=lambda grid: pixel_size(grid) * max(grid.shape.xy))
    outline = footprint(small, large)
    return bool(outline.is_valid and outline.intersects(large.extent))


def whereabouts(grid: GeoBox) -> str:
    longitude, latitude = grid.extent.centroid.to_crs("EPSG:4326").coords[0]
    return f"around longitude {longitude:.3f}, latitude {latitude:.3f}"


def blocks(grid: GeoBox, side: int) -> Iterator[tuple[int, int, GeoBox]]:
    """Top, left and grid of each block, row by row."""
    for top in range(0, grid.height, side):
        for left in range(0, grid.width, side):
            yield top, left, part(grid, top, left, side, side)


def part(grid: GeoBox, top: int, left: int, height: int, width: int) -> GeoBox:
    """A rectangle of the grid, cut off at its edge."""
    return grid[top : min(top + height, grid.height), left : min(left + width, grid.width)]
