"""One raster file, read onto any grid."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.warp import reproject
from rasterio.windows import Window

from terraflow.data.grid import is_on_earth, overlap, pixel_size
from terraflow.errors import UserError

OUTPUT_TAG = "TERRAFLOW_OUTPUT"

Colours = dict[int, tuple[int, int, int]]


@dataclass(frozen=True)
class Gaps:
    """Values that mean "no data" although the file does not say so."""

    in_any_band: tuple[float, ...] = ()
    zero_in_all_bands: bool = False


@dataclass(frozen=True)
class Raster:
    path: Path
    grid: GeoBox
    dtype: str
    descriptions: tuple[str | None, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    nodata: float | None
    colours: Colours

    def read(
        self,
        grid: GeoBox,
        indexes: Sequence[int] = (1,),
        *,
        codes: bool = False,
        gaps: Gaps | None = None,
        masked: bool = True,
    ) -> np.ndarray:
        """Bands on `grid`, NaN where there is no data. Codes come as float64 and are never interpolated."""
        result = np.full((len(indexes), *grid.shape.yx), np.nan, np.float64 if codes else np.float32)
        shift = self._whole_pixel_shift(grid)
        top, left, bottom, right = (
            self._reach(grid) if shift is None else (*shift, shift[0] + grid.height, shift[1] + grid.width)
        )
        top, left, bottom, right = max(top, 0), max(left, 0), min(bottom, self.grid.height), min(right, self.grid.width)
        if top >= bottom or left >= right:
            return result
        with _opened(self.path) as file:
            # GDAL calls any fourth byte band alpha, near infrared too. A real one is 0 under black.
            if MaskFlags.alpha in file.mask_flag_enums[0]:
                masked, gaps = False, replace(gaps or Gaps(), zero_in_all_bands=True)
            stored = file.read(list(indexes), window=Window(left, top, right - left, bottom - top), masked=masked)
        values = _with_nan(stored, result.dtype, gaps or Gaps())
        if shift is not None:
            result[:, top - shift[0] : bottom - shift[0], left - shift[1] : right - shift[1]] = values
            return result
        if pixel_size(grid) > 1.5 * pixel_size(self.grid):
            resampling = Resampling.mode if codes else Resampling.average
        else:
            resampling = Resampling.nearest if codes else Resampling.bilinear
        reproject(
            # Without a rim of gaps, GDAL smears the file's edge into the pixels that only touch it.
            np.pad(values, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan),
            result,
            src_transform=self.grid.affine @ Affine.translation(left - 1, top - 1),
            src_crs=str(self.grid.crs),
            dst_transform=grid.affine,
            dst_crs=str(grid.crs),
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=resampling,
            # Left to itself, GDAL sizes its kernel by the window, and a pixel's value would depend on the window.
            XSCALE=1,
            YSCALE=1,
        )
        return result

    def glimpse(self, index: int, gaps: Gaps) -> np.ndarray:
        """Some valid values of a band: from the middle or, if that is empty, from all over."""
        height, width = self.grid.shape.yx
        middle = Window(max(width // 2 - 64, 0), max(height // 2 - 64, 0), min(width, 128), min(height, 128))
        with _opened(self.path) as file:
            for window, side in ((middle, 64), (None, 1024)):
                shape = (1, min(height, side), min(width, side))
                values = _with_nan(file.read([index], window=window, out_shape=shape, masked=True), np.float32, gaps)
                if np.isfinite(values).any():
                    break
        return np.asarray(values[np.isfinite(values)])

    def _whole_pixel_shift(self, grid: GeoBox) -> tuple[int, int] | None:
        """Where `grid` starts in this file, if the two share their pixels."""
        if grid.crs != self.grid.crs:
            return None
        to_file = ~self.grid.affine @ grid.affine
        row, column = round(to_file.f), round(to_file.c)
        corners = [(0, 0), (grid.width, 0), (0, grid.height)]
        aligned = all(math.dist(to_file @ xy, Affine.translation(column, row) @ xy) < 1e-3 for xy in corners)
        return (row, column) if aligned else None

    def _reach(self, grid: GeoBox) -> tuple[int, int, int, int]:
        """Top, left, bottom and right of the pixels that resampling onto `grid` can touch."""
        if not overlap(grid, self.grid):
            return 0, 0, 0, 0
        outline = grid.extent.segmented(grid.extent.boundary.length / 64)
        left, top, right, bottom = self.grid.project(outline).boundingbox
        return math.floor(top) - 2, math.floor(left) - 2, math.ceil(bottom) + 2, math.ceil(right) + 2


def open_raster(path: Path) -> Raster:
    with _opened(path) as file:
        # The last pixel is stored last, so this finds a truncated file now and not deep into a run.
        file.read(window=Window(file.width - 1, file.height - 1, 1, 1))
        grid = GeoBox(file.shape, file.transform, file.crs.to_wkt() if file.crs else None)
        if file.transform.is_identity or not is_on_earth(grid):
            raise UserError(
                f"{path} has no CRS, or one that does not put its coordinates on Earth. "
                "Export it again as a GeoTIFF with the right CRS."
            )
        table = file.colormap(1) if file.colorinterp[0] == ColorInterp.palette else {}
        colours = {code: colour[:3] for code, colour in table.items()}
        return Raster(path, grid, file.dtypes[0], file.descriptions, file.scales, file.offsets, file.nodata, colours)


def output_kind(path: Path) -> str | None:
    """Which of our own outputs the file is, if it is one."""
    with _opened(path) as file:
        kind: str | None = file.tags().get(OUTPUT_TAG)
    return kind


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            file = rasterio.open(path)
        with file:
            yield file
    except RasterioIOError as error:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.") from error
        raise UserError(
            f"{path} can't be read: it is truncated, damaged or not a raster. Copy or export it again, or remove it."
        ) from error


def _with_nan(stored: np.ndarray, dtype: np.typing.DTypeLike, gaps: Gaps) -> np.ndarray:
    raw = np.ma.getdata(stored)
    missing = np.ma.getmaskarray(stored)
    for value in gaps.in_any_band:
        missing |= raw == value
    if gaps.zero_in_all_bands:
        missing |= ~raw.any(axis=0)
    if raw.dtype.kind == "f":
        # Infinity, and the float type's lowest number, which many tools write for no data.
        missing |= np.abs(raw) > 1e30
    with np.errstate(over="ignore"):
        values: np.ndarray = raw.astype(dtype)
    values[missing] = np.nan
    return values
