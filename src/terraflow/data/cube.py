"""NetCDF, Zarr and xarray: each variable is a raster, with a band for each of its dates and bands."""

import hashlib
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from rasterio.windows import Window

from terraflow.data.cube_grid import locate
from terraflow.data.limits import require_within_limit
from terraflow.data.raster import Raster
from terraflow.data.raster_file import file_version
from terraflow.errors import UserError, listing, unreadable

TIME = ("time", "timestamp", "date", "dates", "datetime", "t", "valid_time", "time_")
COLUMNS, ROWS = ("x", "lon", "longitude", "easting"), ("y", "lat", "latitude", "northing")
# What NetCDF writes for a gap when no fill value is declared.
NETCDF_FILLS = {"int16": -32767, "int32": -2147483647}
# Whatever the codecs raise for a damaged file.
DAMAGE = (OSError, ValueError, RuntimeError, KeyError)


@dataclass(frozen=True, eq=False, kw_only=True)
class Variable(Raster):
    name: str
    array: xr.Variable  # time, band, row and column; the first two may be absent
    times: tuple[datetime | None, ...]  # for each band of the raster
    has_bands: bool

    def fetch(self, indexes: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ma.MaskedArray:
        positions = np.unravel_index(np.array(indexes) - 1, self.array.shape[:-2]) if self.array.ndim > 2 else ()
        spans = [slice(int(axis.min()), int(axis.max()) + 1) for axis in positions]
        for span, wanted in zip(window.toslices(), shape, strict=True):
            step = (span.stop - span.start) // wanted
            spans.append(slice(span.start + step // 2, span.stop, step))
        try:
            values = self.array[tuple(spans)].to_numpy()
        except DAMAGE as error:
            raise unreadable(self.path, "a data cube") from error
        if shape != values.shape[-2:]:
            rows, columns = (
                (np.arange(new) * 2 + 1) * old // (2 * new) for old, new in zip(values.shape[-2:], shape, strict=True)
            )
            values = values[..., rows, :][..., columns]
        values = values[tuple(axis - axis.min() for axis in positions)] if positions else values[None]
        missing = values == self.nodata
        if str(self.array.attrs.get("_Unsigned")).lower() == "true":
            values = values.view(self.dtype)
        return np.ma.array(values, mask=missing)

    def version(self) -> object:
        if self.stored:
            return self.name, [file_version(path) for path in (self.path, *sorted(self.path.rglob("*")))]
        data = self.array.data
        # A dask array is named after how it is computed.
        return getattr(data, "name", None) or hashlib.sha256(np.ascontiguousarray(self.array).data).hexdigest()


def open_cube(path: Path) -> list[Variable]:
    try:
        with warnings.catch_warnings(action="ignore"):
            if ".zarr" in path.name.lower():
                import zarr

                store = zarr.storage.ZipStore(path) if path.is_file() else path
                cube = xr.open_dataset(store, engine="zarr", decode_cf=False, cache=False)  # type: ignore[arg-type]
            else:
                cube = xr.open_dataset(path, engine="netcdf4", decode_cf=False, cache=False)
                # The library reads zeros past the end of a classic file, which holds every number uncompressed.
                with path.open("rb") as file:
                    if file.read(3) == b"CDF" and path.stat().st_size < cube.nbytes:
                        raise EOFError
    except Exception as error:
        raise unreadable(path, "a data cube") from error
    return variables_of(cube, path, stored=True)


def variables_of(cube: xr.Dataset | xr.DataArray, path: Path, stored: bool = False) -> list[Variable]:
    """The variables that have rows and columns."""
    if isinstance(cube, xr.DataTree):
        raise UserError(f"{path} is a DataTree. Give one of its datasets, or a dictionary of them by modality.")
    if empty := [axis for axis, size in cube.sizes.items() if not size]:
        raise UserError(f"{path} has nothing along {listing(empty)}. Check the selection, and the order of its bounds.")
    zoned = {name: each for name, each in cube.coords.items() if isinstance(each.dtype, pd.DatetimeTZDtype)}
    cube = cube.assign_coords({name: (each.dims, each.to_index().tz_convert(None)) for name, each in zoned.items()})
    if isinstance(cube, xr.DataArray):
        cube = cube.to_dataset(name=cube.name or "")
    try:
        cube = xr.decode_cf(cube, mask_and_scale=False, decode_timedelta=False)
    except ValueError as error:
        raise UserError(
            f"{path} has times that can't be read. Give them units such as 'days since 2020-01-01'."
        ) from error
    return [variable for name in cube.data_vars for variable in _variable(cube, name, path, stored)]


def _variable(cube: xr.Dataset, name: Hashable, path: Path, stored: bool) -> Iterator[Variable]:
    array = cube[name]
    row, column = (_find(array.dims, names) for names in (ROWS, COLUMNS))
    if row is None or column is None or array.dtype.kind not in "biuf":
        return
    grid, array = locate(array, cube, row, column, path)
    time = next((axis for axis in array.dims if array[axis].dtype.kind == "M"), _find(array.dims, TIME))
    others = [axis for axis in array.dims if axis not in (time, row, column)]
    others = sorted(others, key=lambda axis: (array.sizes[axis], str(axis).lower().startswith("band")))
    if any(array.sizes[axis] > 1 for axis in others[:-1]):
        raise UserError(f"{path}: {name} has the axes {listing(array.dims)}. Keep only time, band, y and x.")
    array = array.squeeze(others[:-1]).transpose(*filter(None, [time, *others[-1:]]), row, column)

    times, bands = _times(array, time, path), _band_names(array, *others[-1:])
    require_within_limit(len(times), "dates", path)
    planes, attributes = list(product(times, bands)), array.attrs
    fills = [attributes[key] for key in ("_FillValue", "missing_value", "nodata") if attributes.get(key) is not None]
    fills += [NETCDF_FILLS[array.dtype.name]] if array.dtype.name in NETCDF_FILLS else []
    unsigned = str(attributes.get("_Unsigned")).lower() == "true"
    yield Variable(
        path=path,
        grid=grid,
        dtype=f"uint{8 * array.dtype.itemsize}" if unsigned else array.dtype.name,
        descriptions=tuple(band for _, band in planes),
        scales=(float(attributes.get("scale_factor", 1)),) * len(planes),
        offsets=(float(attributes.get("add_offset", 0)),) * len(planes),
        nodata=float(np.ravel(fills[0])[0]) if fills else None,
        name="" if name in ("__xarray_dataarray_variable__", "band_data") else str(name),
        array=array.variable,
        times=tuple(time for time, _ in planes),
        has_bands=bool(others),
        stored=stored,
    )


def _find(axes: Sequence[Hashable], names: Sequence[str]) -> Hashable | None:
    return next((axis for axis in axes if str(axis).lower() in names), None)


def _times(array: xr.DataArray, axis: Hashable | None, path: Path) -> list[datetime | None]:
    """From the time axis, or from the coordinate that stands in for it."""
    along = {name: each for name, each in array.coords.items() if each.dims == ((axis,) if axis else ())}
    dated = [
        name for name, each in along.items() if (each.dtype.kind not in "iuf" and _find([name], TIME)) or name == axis
    ]
    if axis is None and not dated:
        return [None]
    try:
        stamps = along[min(dated, key=lambda name: along[name].dtype.kind != "M")].to_numpy().ravel()
        times = pd.to_datetime(stamps if stamps.dtype.kind == "M" else stamps.astype(str), format="ISO8601", utc=True)
        if times.hasnans or (stamps.dtype.kind in "iuf" and stamps.min() < 19000101):
            raise ValueError
    except ValueError as error:
        raise UserError(
            f"{path}: the axis {axis} does not hold a date for every step. "
            "Give it dates, or units such as 'days since 2020-01-01'."
        ) from error
    return list(times.tz_localize(None).floor("s").to_pydatetime())


def _band_names(array: xr.DataArray, axis: Hashable | None = None) -> list[str | None]:
    if axis is None:
        return [None]
    if array[axis].dtype.kind in "OSUT":
        return [name.decode() if isinstance(name, bytes) else str(name) for name in array[axis].to_numpy()]
    # rioxarray keeps a file's band names here.
    names = np.ravel(array.attrs.get("long_name", [])).tolist()
    numbers = array[axis].to_numpy().tolist()
    if len(names) > 1 and axis in array.coords and set(numbers) <= set(range(1, len(names) + 1)):
        return [names[int(number) - 1] for number in numbers]
    return list(names) if len(names) == len(numbers) > 1 else [None] * len(numbers)
