"""A finished map, summed up for each parcel."""

from collections.abc import Iterable
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from odc.geo.geobox import GeoBox
from pyogrio.errors import DataLayerError, DataSourceError

from terraflow.data.grid import blocks
from terraflow.data.labels.raster import from_file
from terraflow.data.raster_file import OUTPUT_TAG, open_raster
from terraflow.data.shapes import shapes_under
from terraflow.errors import UserError

BLOCK = 2048
# A parcel is judged too small for any pixel centre only after looking this far beyond the block.
RIM = 64
COLUMNS = ("prediction", "confidence", "share", "pixels")


def write_parcels(parcels: gpd.GeoDataFrame, map_path: Path, confidence_path: Path, path: Path) -> None:
    """The parcels on the map, each with the class of most of its pixels."""
    classes, confidence = from_file(map_path), open_raster(confidence_path)
    tallies = []
    for *_, block in blocks(classes.grid, BLOCK):
        owners, rows, columns = _pixels_of(parcels.geometry, block)
        if owners.size:
            found = {"code": classes.read(block)[rows, columns], "sure": confidence.read(block)[0, rows, columns]}
            tallies.append(
                pd.DataFrame({"parcel": owners, **found})
                .groupby(["parcel", "code"], dropna=False)["sure"]
                .agg(["count", "sum"])
            )
    empty = pd.DataFrame({"parcel": [], "code": [], "count": [], "sum": []}).set_index(["parcel", "code"])
    tally = pd.concat(tallies or [empty]).groupby(level=[0, 1], dropna=False).sum().reset_index()
    best = tally.sort_values(["count", "sum"], kind="stable").groupby("parcel").tail(1).set_index("parcel").sort_index()
    pixels, codes = tally.groupby("parcel")["count"].sum(), best["code"].astype("Int64")
    summary = (
        codes.map(classes.legend) if classes.legend else codes,
        (best["sum"] / best["count"]).round().astype("Int64"),
        (100 * best["count"] / pixels).round().astype("Int64"),
        pixels,
    )
    result = parcels.iloc[best.index].reset_index(drop=True)
    result = result.rename(columns=_free_names(result.columns.drop(result.geometry.name)))
    result = result.assign(**{name: values.array for name, values in zip(COLUMNS, summary, strict=True)})
    try:
        result.to_file(path, layer="parcels", driver="GPKG", layer_metadata={OUTPUT_TAG: "parcels"})
    except (DataSourceError, DataLayerError) as error:
        raise UserError(
            f"{path.name} could not be written ({error}). Check the parcels' columns and the disk."
        ) from error


def is_our_summary(path: Path) -> bool:
    try:
        return OUTPUT_TAG in (pyogrio.read_info(path, layer=0)["layer_metadata"] or {})
    except (DataSourceError, DataLayerError):
        return False


def _free_names(columns: Iterable[object]) -> dict[object, str]:
    """A GeoPackage's names ignore case, and `fid` and `geom` are its own."""
    taken, names = {*COLUMNS, "fid", "geom"}, {}
    for column in columns:
        names[column] = str(column)
        while names[column].lower() in taken:
            names[column] += "_given"
        taken.add(names[column].lower())
    return names


def _pixels_of(parcels: gpd.GeoSeries, block: GeoBox) -> tuple[np.ndarray, ...]:
    """Parcel, row and column of the pixels whose centres they hold. One that holds none takes the pixel under it."""
    positions, shapes = shapes_under(parcels, block)
    shapes = shapely.transform(shapes, lambda points: np.column_stack(~block.affine @ tuple(points.T)))
    shapely.prepare(shapes)
    found = [np.zeros((3, 0), np.int64)]
    for position, shape, bounds in zip(positions, shapes, shapely.bounds(shapes), strict=True):
        left, top, right, bottom = np.floor(bounds).astype(int)
        rows, columns = np.mgrid[
            max(top, -RIM) : min(bottom, block.height + RIM) + 1, max(left, -RIM) : min(right, block.width + RIM) + 1
        ]
        inside = shapely.contains_xy(shape, columns + 0.5, rows + 0.5)
        pixels = np.stack([rows[inside], columns[inside]])
        if not pixels.size:
            pixels = np.floor(shapely.get_coordinates(shape.representative_point()).T[::-1]).astype(np.int64)
        pixels = pixels[:, ((pixels >= 0) & (pixels < np.array(block.shape.yx)[:, None])).all(axis=0)]
        found.append(np.vstack([np.full(pixels.shape[1], position), pixels]))
    return tuple(np.concatenate(found, axis=1))
