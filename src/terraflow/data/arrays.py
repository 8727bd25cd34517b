"""Our own rasters as xarray objects and as Zarr, and back."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
import xarray as xr
import zarr
from odc.geo.xr import xr_coords

from terraflow.data.raster_file import OUTPUT_TAG, YEAR_TAG, open_raster
from terraflow.data.resampling import profile
from terraflow.errors import UserError

CHUNK = 128


def as_dataset(maps: Sequence[Path]) -> xr.Dataset:
    """One scene's map with its companions, and a dimension `year` if it has years."""
    layers = []
    for path in maps:
        files = [path, *(path.with_suffix(f".{kind}.tif") for kind in ("confidence", "probabilities"))]
        layers.append(xr.Dataset({array.name: array for array in map(_array, filter(Path.exists, files))}))
    years = [open_raster(path).tags.get(YEAR_TAG) for path in maps]
    if not all(years):
        return layers[0]
    return xr.concat(
        [each.expand_dims(year=[int(str(year))]) for each, year in zip(layers, years, strict=True)], "year"
    )


def write_maps(dataset: Any, folder: Path) -> Path:
    """The files that `as_dataset` read."""
    dataset = dataset.to_dataset(name=dataset.name or "map") if isinstance(dataset, xr.DataArray) else dataset
    if "map" not in dataset or dataset["map"].odc.geobox is None:
        raise UserError("The xarray prediction needs the name `map` and a CRS. Give what `predict` returned.")
    for year in np.atleast_1d(dataset.coords.get("year", 0)).tolist():
        for kind in {"map", "confidence"} & set(dataset):
            array = dataset[kind].sel(year=year) if "year" in dataset.dims else dataset[kind]
            path = folder / ("map" + f".{year}" * bool(year) + ".confidence" * (kind != "map") + ".tif")
            tags = {key: value for key, value in array.attrs.items() if key.startswith("TERRAFLOW_")}
            grid, nodata = array.odc.geobox, array.attrs.get("nodata", array.attrs.get("_FillValue"))
            array = array.squeeze(
                [name for name in array.dims if name not in grid.dimensions and array.sizes[name] == 1]
            )
            if array.ndim > 2 or array.dtype.kind not in "iuf" or (nodata is None and array.dtype.kind != "f"):
                raise UserError(
                    "The xarray prediction must be one band of numbers, with NaN or an attribute `nodata` for its "
                    "gaps. Keep the attributes that `predict` gave it, or set that one."
                )
            with rasterio.open(path, "w", "GTiff", count=1, dtype=array.dtype, nodata=nodata, **profile(grid)) as file:
                file.write(array.transpose(*grid.dimensions).to_numpy(), 1)
                file.update_tags(**tags | ({YEAR_TAG: year} if year else {}))
                file.descriptions = (array.attrs.get("long_name"),)
    return folder / "map.tif"


def is_our_zarr(path: Path) -> bool:
    """xarray hands our attribute on to whatever is made of the store, so its members count too."""
    if not (path / "zarr.json").is_file():
        return False
    group = zarr.open_group(path, mode="r")
    return (
        set(group) <= {group.attrs.get(OUTPUT_TAG), "x", "y", "longitude", "latitude", "spatial_ref"}
        and OUTPUT_TAG in group.attrs
    )


def copy_to_zarr(source: Path, path: Path) -> None:
    """Chunk by chunk. An earlier store goes only when the new one is whole."""
    raster = open_raster(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".terraflow-", dir=path.parent) as scratch, rasterio.open(source) as file:
        store, kind = Path(scratch, "new"), raster.tags[OUTPUT_TAG]
        xr.Dataset(coords=xr_coords(raster.grid), attrs={OUTPUT_TAG: kind}).to_zarr(store, consolidated=False)
        array = zarr.open_group(store).create_array(
            kind, shape=(file.count, *file.shape), dtype=raster.dtype, chunks=(file.count, CHUNK, CHUNK),
            fill_value=np.nan, dimension_names=("feature", *raster.grid.dimensions),
            attributes={OUTPUT_TAG: kind, "grid_mapping": "spatial_ref", "coordinates": "spatial_ref"},
        )  # fmt: skip
        for _, window in file.block_windows():
            array[:, *window.toslices()] = file.read(window=window)
        if path.exists():
            shutil.move(path, Path(scratch, "old"))
        store.rename(path)


def _array(path: Path) -> xr.DataArray:
    raster = open_raster(path)
    with rasterio.open(path) as file:
        values, kind = file.read(), raster.tags[OUTPUT_TAG]
    attributes = {key: value for key, value in raster.tags.items() if key.startswith("TERRAFLOW_") and key != YEAR_TAG}
    axis = {"probabilities": "class", "embedding": "feature"}.get(kind)
    array = xr.DataArray(
        values,
        xr_coords(raster.grid),
        (axis or "band", *raster.grid.dimensions),
        kind,
        attributes | {"nodata": raster.nodata},
    )
    array.encoding["grid_mapping"] = "spatial_ref"
    if axis:
        return array.assign_coords({axis: list(raster.descriptions)})
    return array[0].assign_attrs(long_name=raster.descriptions[0])
