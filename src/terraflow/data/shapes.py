"""Polygons, lines and points: from a vector file, a table with coordinates, or a (Geo)DataFrame."""

import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from odc.geo.geobox import GeoBox
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import CRSError

from terraflow.data.formats import PARQUET, SHEETS, WORKBOOKS
from terraflow.data.grid import densified
from terraflow.data.tables.cells import as_numbers
from terraflow.data.tables.columns import ROLES, find_column
from terraflow.data.tables.sheet import read_sheet
from terraflow.errors import UserError, listing, unreadable
from terraflow.stated import LabelLayout

EASTINGS, NORTHINGS = (*ROLES["lon"], "x", "easting"), (*ROLES["lat"], "y", "northing")
WKT = ("geometry", "wkt", "geom")
CRS_HINT = "State its CRS in the file or, for labels, in the config:  labels: {crs: 'EPSG:32633'}"


def read_shapes(
    source: Path | pd.DataFrame, layout: LabelLayout | None = None, decimal: str | None = None
) -> gpd.GeoDataFrame:
    """Every row, with a CRS and a valid geometry, which may be empty."""
    layout, where = layout or LabelLayout(), name_of(source)
    frame = _read(source, layout.layer) if isinstance(source, Path) else source
    frame = frame.to_frame("geometry") if isinstance(frame, gpd.GeoSeries) else frame
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    try:
        if not isinstance(frame, gpd.GeoDataFrame):
            frame = _located(frame, where, decimal)
        frame = frame.set_crs(layout.crs, allow_override=True) if layout.crs else frame.copy()
    except CRSError as error:
        raise UserError(f"{layout.crs} is not a CRS. Write it as EPSG:32633.") from error
    shapes = shapely.force_2d(frame.geometry.to_numpy())
    broken = ~shapely.is_valid(shapes)
    shapes[broken & ~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = shapely.Point()
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    frame[frame.geometry.name] = gpd.GeoSeries(shapes, frame.index, frame.crs)
    if frame.is_empty.all():
        raise UserError(f"{where} has no shapes. Check that it is the right file.")
    west, south, east, north = frame.total_bounds
    if frame.crs is None or (frame.crs.is_geographic and (max(-west, east) > 360 or max(-south, north) > 90)):
        raise UserError(f"{where} has no CRS, or coordinates that do not fit its CRS. {CRS_HINT}")
    return frame


def name_of(source: object) -> Path:
    return source if isinstance(source, Path) else Path(f"the {type(source).__name__}")


def shapes_under(shapes: gpd.GeoSeries, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the shapes that may touch the grid, and those shapes in its CRS."""
    assert grid.crs
    outline = grid.pad(1).extent
    outline = densified(outline).to_crs(shapes.crs)
    positions = np.sort(shapes.sindex.query(outline.geom))
    return positions, shapes.iloc[positions].to_crs(grid.crs.proj).to_numpy()


def _read(path: Path, layer: str | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        raise UserError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    if suffix in SHEETS:
        return read_sheet(path, (*EASTINGS, *NORTHINGS, *WKT))
    try:
        if suffix in PARQUET:
            return gpd.read_parquet(path) if b"geo" in (pq.read_schema(path).metadata or {}) else pd.read_parquet(path)
        layers = gpd.list_layers(path).dropna()["name"].tolist()
        if (layer not in layers) if layer else len(layers) > 1:
            raise UserError(
                f"{path} has the layers {listing(layers)}. Save the one that you mean on its own or, for labels, "
                f"name it in the config:  labels: {{layer: {layers[0]}}}"
            )
        with warnings.catch_warnings(action="ignore"):
            return gpd.read_file(path, layer=layer or next(iter(layers), None), on_invalid="fix")
    except (DataSourceError, DataLayerError, OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise unreadable(path, "a vector file") from error


def _located(frame: pd.DataFrame, where: Path, decimal: str | None) -> gpd.GeoDataFrame:
    """Coordinates are longitude and latitude, unless a CRS is stated."""
    x, y, wkt = (find_column(frame.columns, names) for names in (EASTINGS, NORTHINGS, WKT))
    if x and y and not wkt:
        numbers = as_numbers(frame, [x, y], where, decimal)
        return gpd.GeoDataFrame(frame.drop(columns=[x, y]), geometry=shapely.points(numbers[x], numbers[y]), crs=4326)
    if wkt:
        shapes = shapely.from_wkt(frame[wkt].to_numpy(), on_invalid="ignore")
        return gpd.GeoDataFrame(frame.drop(columns=wkt), geometry=shapes, crs=4326)
    raise UserError(f"{where} has no coordinates: its columns are {listing(frame.columns)}. Name them lon and lat.")
