"""A few arrays from a zipped Zarr store, without the cost of opening all of it as a dataset."""

import json
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import xarray as xr
import zarr
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore


class ZippedZarr:
    def __init__(self, source: Path | IO[bytes]) -> None:
        self._archive = zipfile.ZipFile(source)

    def __contains__(self, name: str) -> bool:
        return f"{name}/.zarray" in self._archive.namelist()

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self._array(name)[...])

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(json.loads(self._archive.read(".zattrs"))) if ".zattrs" in self._archive.namelist() else {}

    def times(self, name: str) -> np.ndarray:
        array = self._array(name)
        values = np.asarray(array[...])
        if "units" not in array.attrs:
            return values.astype("M8[ns]")
        stored = xr.Variable("time", values.ravel(), {"units": array.attrs["units"]})
        return np.asarray(xr.coders.CFDatetimeCoder().decode(stored)).reshape(values.shape)

    def _array(self, name: str) -> zarr.Array[Any]:
        keys = [key for key in self._archive.namelist() if key.startswith(f"{name}/")]
        store = MemoryStore({key: Buffer.from_bytes(self._archive.read(key)) for key in keys})
        return zarr.open_array(store, path=name, mode="r", zarr_format=2)
