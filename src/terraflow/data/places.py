"""Read a map at a grid's pixels or at a table's samples alike."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox

from terraflow.data.grid import overlap, part
from terraflow.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

# A DataFrame has `id`, and perhaps `lon` and `lat`.
Places: TypeAlias = "GeoBox | pd.DataFrame"
BLOCK = 512


def count(places: Places) -> int:
    return places.height * places.width if isinstance(places, GeoBox) else len(places)


def values_at(places: Places, read: Callable[[GeoBox], np.ndarray], grid: GeoBox, path: Path) -> np.ndarray:
    """One float for each place, NaN where `read`, whose own pixels are those of `grid`, has none."""
    if isinstance(places, GeoBox):
        return read(places).ravel()
    if not {"lon", "lat"} <= set(places.columns):
        raise UserError(f"{path} is a raster, and the table has no lon and lat to read it at. Add them.")
    assert grid.crs
    ground = CRS("EPSG:4326").transformer_to_crs(grid.crs)(places["lon"].to_numpy(), places["lat"].to_numpy())
    with np.errstate(invalid="ignore"):
        columns, rows = np.floor(~grid.affine @ ground)
    inside = np.flatnonzero((rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width))
    rows, columns, values = rows[inside].astype(int), columns[inside].astype(int), np.full(len(places), np.nan)
    blocks = rows // BLOCK * grid.width + columns // BLOCK
    order = np.argsort(blocks)
    for members in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if inside.size else ():
        down, right = rows[members] - (top := rows[members].min()), columns[members] - (left := columns[members].min())
        values[inside[members]] = read(part(grid, top, left, down.max() + 1, right.max() + 1))[down, right]
    return values


def meets(places: Places, grid: GeoBox, path: Path) -> bool:
    if isinstance(places, GeoBox):
        return overlap(places, grid)
    return bool(np.isfinite(values_at(places, lambda window: np.zeros(window.shape.yx), grid, path)).any())
