"""Bands on a grid, wherever they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from terraflow.data.grid import is_on_earth
from terraflow.data.limits import require_within_limit
from terraflow.data.resampling import Resampler
from terraflow.errors import UserError

GLIMPSE = 32  # pixels a side, at which every image is looked at before it is used
# Thinning out a larger raster without overviews means decoding all of it, so only this much of its middle is seen.
LARGEST_WHOLE = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class Raster(ABC):
    remote: ClassVar[bool] = False

    path: Path  # what messages call it
    grid: GeoBox
    dtype: str
    descriptions: tuple[str | None, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    nodata: float | None
    has_overviews: bool = False
    stored: bool = True  # and not an object that the user gave
    blocks: tuple[int, int] | None = None  # the height and width of what GDAL decodes at once, and caches

    def __post_init__(self) -> None:
        require_within_limit(max(self.grid.shape.yx), "pixels a side", self.path)
        if self.grid.affine.is_identity or not is_on_earth(self.grid):
            raise UserError(
                f"{self.path} has no CRS, or one that does not put its coordinates on Earth. "
                "Export it again with the right CRS."
            )

    @property
    def bytes_per_pixel(self) -> int:
        return len(self.descriptions) * np.dtype(self.dtype).itemsize

    @property
    def stored_bytes(self) -> int:
        """Uncompressed, where nothing better is known."""
        return self.grid.height * self.grid.width * self.bytes_per_pixel

    @abstractmethod
    def fetch(self, indexes: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ma.MaskedArray:
        """Stored numbers of the bands at `indexes`, counted from 1, thinned out to `shape`."""

    @abstractmethod
    def version(self) -> object:
        """Something that changes when the pixels do."""

    def read(self, grid: GeoBox, indexes: Sequence[int] = (1,), *, codes: bool = False) -> np.ndarray:
        """Stored numbers on `grid`, NaN where there is no data. Codes come as float64."""
        resampler, dtype = Resampler(self.grid, grid), np.float64 if codes else np.float32
        if resampler.window is None:
            return np.full((len(indexes), *grid.shape.yx), np.nan, dtype)
        return resampler(with_nan(self.fetch(indexes, resampler.window, resampler.shape), dtype), codes)


def with_nan(stored: np.ndarray, dtype: np.typing.DTypeLike = np.float32) -> np.ndarray:
    raw, missing = np.ma.getdata(stored), np.ma.getmask(stored)
    # Infinity, and the float type's lowest number, which many tools write for no data.
    if raw.dtype.kind == "f" and raw.itemsize > 2 and raw.size and not -1e30 < raw.min() <= raw.max() < 1e30:
        missing = missing | (np.abs(raw) > 1e30)
    with np.errstate(over="ignore"):
        values: np.ndarray = raw.astype(dtype)
    if missing.any():
        values[missing] = np.nan
    return values
