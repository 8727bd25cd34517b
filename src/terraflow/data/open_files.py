"""Raster files that stay open for one thread, so that GDAL's cache can spare it decoding a block twice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import rasterio
from rasterio.session import DummySession

MOST_OPEN = 400  # well under the usual limit of a process
BUFFER_SHARE = 0.25


class _Kept(threading.local):
    files: dict[str, Any] | None = None
    room = 0.0  # for the open files' own buffers


_kept = _Kept()


def gdal_env(**options: object) -> Any:
    # Given AWS keys, rasterio would otherwise start a boto3 session every time. GDAL finds them itself.
    return rasterio.Env(session=DummySession(), **options)


@contextmanager
def kept_open(cache: int) -> Iterator[None]:
    """`cache` is the size of GDAL's, in bytes."""
    _kept.files, _kept.room = {}, BUFFER_SHARE * cache
    try:
        with gdal_env(GDAL_CACHEMAX=cache):
            yield
    finally:
        files, _kept.files = _kept.files, None
        for file in files.values():
            file.close()


@contextmanager
def open_file(address: str) -> Iterator[Any]:
    file = (_kept.files or {}).get(address) or rasterio.open(address)
    # Files are read in turns, so keeping the first ones beats keeping the latest.
    if _kept.files is not None and address not in _kept.files and len(_kept.files) < MOST_OPEN:
        buffer = 2 * np.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize
        if buffer <= _kept.room:
            _kept.files[address], _kept.room = file, _kept.room - buffer
    try:
        yield file
    finally:
        if address not in (_kept.files or {}):
            file.close()
