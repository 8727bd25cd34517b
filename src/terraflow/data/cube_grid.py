"""The grid of an xarray variable, from its coordinates and attributes."""

import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import CRS
from pyproj.exceptions import CRSError

from terraflow.errors import UserError

MAPPING_KEYS = {"crs_wkt", "spatial_ref", "grid_mapping_name"}
# Coordinates in float32 are this far from their places, in pixels.
UNEVENNESS = 0.2


def locate(
    array: xr.DataArray, cube: xr.Dataset, row: Hashable, column: Hashable, path: Path
) -> tuple[GeoBox, xr.DataArray]:
    """The grid whose pixel centres the coordinates are, and the array with longitudes from -180."""
    mappings = {name: each.attrs for name, each in cube.variables.items() if MAPPING_KEYS & each.attrs.keys()}
    named = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))
    mapping = mappings.get(named) or next(iter(mappings.values()), {})
    attributes = cube.attrs | array.attrs
    crs = _crs(mapping, attributes, in_degrees=str(column).lower().startswith("lon"))
    if crs is None or row not in array.coords or column not in array.coords:
        raise UserError(
            f"{path} has no CRS, or no coordinates on {row} and {column}. "
            "Assign them, for example with  cube.odc.assign_crs('EPSG:32633')"
        )
    if crs.is_geographic and array[column].max() > 180:
        array = array.assign_coords({column: (array[column] + 180) % 360 - 180}).sortby(column)
    size = mapping["GeoTransform"].split()[1] if "GeoTransform" in mapping else attributes.get("resolution")
    (left, width), (top, height) = (_edge_and_step(array[axis], size, path) for axis in (column, row))
    # stackstac's coordinates are corners, which only its transform gives away.
    declared = attributes.get("transform")
    if isinstance(declared, Affine) and abs(abs(declared.a) - abs(width)) < 1e-3 * abs(width):
        column_at, row_at = ~declared @ (left, top)
        if max(abs(column_at % 1 - 0.5), abs(row_at % 1 - 0.5)) < 1e-3:
            left, top = left + declared.a / 2, top + declared.e / 2
    return GeoBox((array.sizes[row], array.sizes[column]), Affine(width, 0, left, 0, height, top), crs), array


def _crs(mapping: dict[str, Any], attributes: dict[Any, Any], in_degrees: bool) -> CRS | None:
    text = next((attributes[key] for key in ("crs", "proj:code", "proj:epsg", "epsg") if key in attributes), None)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            if mapping:
                return CRS.from_cf(mapping)
            if text is not None:
                return CRS(str(text).removeprefix("+init="))
    except CRSError:
        return None
    return CRS(4326) if in_degrees else None


def _edge_and_step(axis: xr.DataArray, size: Any, path: Path) -> tuple[float, float]:
    centres = axis.to_numpy().astype(np.float64)
    try:
        step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else abs(float(np.ravel(size)[0]))
    except (TypeError, ValueError, IndexError) as error:
        raise UserError(
            f"{path} has {len(centres)} values of {axis.name}, so its pixel size is unknown. "
            "State it in an attribute named resolution."
        ) from error
    if not np.abs(centres - centres[0] - step * np.arange(len(centres))).max() < UNEVENNESS * abs(step):
        raise UserError(f"{path} has uneven steps in {axis.name}. Sort it, or resample it onto a regular grid.")
    return float(centres[0] - step / 2), float(step)
