"""Questions about grids."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import shapely
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox, geobox_union_conservative
from odc.geo.geom import Geometry
from pyproj import Geod
from pyproj.exceptions import ProjError
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

PIXEL_SIZE_TOLERANCE = 0.25


@lru_cache(maxsize=4096)
def pixel_size(grid: GeoBox) -> float:
    """The side, in metres on the ground, of a square as large as the grid's central pixel."""
    row, column = grid.height // 2, grid.width // 2
    outline = grid[row : row + 1, column : column + 1].extent.to_crs("EPSG:4326")
    area, _ = Geod(ellps="WGS84").geometry_area_perimeter(outline.geom)
    return math.sqrt(abs(area))


def is_on_earth(grid: GeoBox) -> bool:
    try:
        return grid.crs is not None and 0 < pixel_size(grid) < math.inf
    except ProjError:
        return False


def at_pixel_size(grid: GeoBox, metres: float) -> GeoBox:
    """The grid itself if its pixels are about that size, or else the same area in such pixels."""
    ratio = pixel_size(grid) / metres
    if abs(ratio - 1) <= PIXEL_SIZE_TOLERANCE:
        return grid
    return grid.zoom_to((max(1, round(grid.height * ratio)), max(1, round(grid.width * ratio))))


def covering(grids: Sequence[GeoBox], crs: CRS | None = None) -> GeoBox:
    """The commonest of the grids, or of those in `crs`, grown to cover them all."""
    counts = Counter(map(upright, grids))
    (base, _), *others = sorted(counts.most_common(), key=lambda pair: crs is not None and pair[0].crs != crs)
    return geobox_union_conservative([base, *(base.enclosing(footprint(grid, base)) for grid, _ in others)])


def densified(outline: Geometry) -> Geometry:
    """With enough corners for its edges to bend in another CRS."""
    return outline.segmented(outline.boundary.length / 64)


def cropped(grid: GeoBox, area: Geometry | None) -> GeoBox:
    """The grid's pixels around an area, or the whole grid if the area misses it."""
    if area is None:
        return grid
    left, top, right, bottom = grid.project(densified(area)).boundingbox
    rows = slice(max(math.floor(top + 1e-3), 0), min(math.ceil(bottom - 1e-3), grid.height))
    columns = slice(max(math.floor(left + 1e-3), 0), min(math.ceil(right - 1e-3), grid.width))
    return grid[rows, columns] if rows.start < rows.stop and columns.start < columns.stop else grid


def upright(grid: GeoBox) -> GeoBox:
    """The same pixels, with north at the top and west on the left."""
    if not grid.axis_aligned:
        return grid
    grid = grid.flipy() if grid.affine.e > 0 else grid
    return grid.flipx() if grid.affine.a < 0 else grid


def footprint(grid: GeoBox, seen_from: GeoBox) -> Geometry:
    """The grid's outline in another's CRS, a hair inside, so that grids which only touch do not overlap."""
    assert seen_from.crs is not None
    outline = grid.extent.buffer(-0.01 * abs(grid.resolution.x))
    if grid.crs == seen_from.crs:
        return outline
    return densified(outline).to_crs(seen_from.crs)


@lru_cache(maxsize=4096)
def overlap(first: GeoBox, second: GeoBox) -> bool:
    if first == second:
        return True
    # A small outline survives the move into a large grid's CRS; the whole world does not fit a UTM zone.
    small, large = sorted([first, second], key=lambda grid: pixel_size(grid) * max(grid.shape.xy))
    outline = footprint(small, large)
    return bool(outline.is_valid and outline.intersects(large.extent))


def covered(grid: GeoBox, by: Sequence[GeoBox]) -> bool:
    outline = grid.extent.geom
    return bool(
        outline.difference(shapely.union_all([footprint(part, grid).geom for part in by])).area < 0.01 * outline.area
    )


def find_places(grids: Sequence[GeoBox], margin: float = 0) -> np.ndarray:
    """A number for each grid, shared by those that overlap or lie within `margin` times their own size."""
    distinct = {grid: index for index, grid in enumerate(dict.fromkeys(grids))}
    pairs = neighbours(list(distinct), margin)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(distinct),) * 2)
    return np.asarray(connected_components(graph)[1][[distinct[grid] for grid in grids]])


def neighbours(grids: Sequence[GeoBox], margin: float = 0) -> np.ndarray:
    """Two rows with the positions of each pair that overlaps, or lies within the margin."""
    outlines = [footprint(grid, grid).to_crs("EPSG:4326").geom for grid in grids]
    grown = shapely.buffer(outlines, margin * np.sqrt(shapely.area(outlines)))
    return np.asarray(shapely.STRtree(outlines).query(grown, predicate="intersects"))


def longitudes_and_latitudes(grid: GeoBox, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """By place. Rows and columns count from the grid's corner, so a pixel's centre is at a half."""
    assert grid.crs
    return np.column_stack(grid.crs.transformer_to_crs(CRS("EPSG:4326"))(*(grid.affine @ (columns, rows))))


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
