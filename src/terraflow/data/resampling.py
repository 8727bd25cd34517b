"""Bring values from one grid onto another. A pixel's value never depends on the window that it is read in."""

import math
from functools import cached_property

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio import MemoryFile
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from scipy.sparse import csr_array

from terraflow.data.grid import densified, overlap, pixel_size

# From this ratio of pixel sizes on, pixels are averaged. No usual pair of resolutions lies near it.
MUCH_FINER = 1.45
# A centre that lies on the edge between two pixels takes the same one, however it was rounded.
NUDGE = 1e-6


class Resampler:
    """Takes the values that `source` has in `window`, read at `shape`. The window is None if the grids don't meet.

    A `rough` one asks for no more pixels than it gives.
    """

    def __init__(self, source: GeoBox, grid: GeoBox, rough: bool = False) -> None:
        self.grid, self.rough = grid, rough
        self._shift = _whole_pixel_shift(source, grid)
        if self._shift:
            top, left, bottom, right = *self._shift, self._shift[0] + grid.height, self._shift[1] + grid.width
        else:
            top, left, bottom, right = _reach(source, grid, margin=0 if rough else 2)
        top, left, bottom, right = max(top, 0), max(left, 0), min(bottom, source.height), min(right, source.width)
        self.window = Window(left, top, right - left, bottom - top) if top < bottom and left < right else None
        self.shape = (max(bottom - top, 1), max(right - left, 1))
        if rough:
            self.shape = (min(self.shape[0], grid.height), min(self.shape[1], grid.width))
        steps = Affine.scale(max(right - left, 1) / self.shape[1], max(bottom - top, 1) / self.shape[0])
        self._patch = GeoBox(self.shape, source.affine @ Affine.translation(left, top) @ steps, source.crs)
        self._averages = not (rough or self._shift) and pixel_size(grid) > MUCH_FINER * pixel_size(source)

    def __call__(self, values: np.ndarray, codes: bool) -> np.ndarray:
        """Bands on the grid, with NaN for no data on both sides. Codes are never interpolated."""
        if self._shift:
            return self._pasted(values, *self._shift)
        if self._averages:
            return self._warped(values, Resampling.mode if codes else Resampling.average)
        planes = values.reshape(len(values), -1)
        nearest, outside = self._nearest
        result = planes[:, nearest] if codes or self.rough else np.stack([self._blend(plane) for plane in planes])
        result[:, outside] = np.nan
        return result.reshape(len(values), *self.grid.shape.yx)

    def _pasted(self, values: np.ndarray, row: int, column: int) -> np.ndarray:
        if self.shape == self.grid.shape.yx:
            return values
        result = np.full((len(values), *self.grid.shape.yx), np.nan, values.dtype)
        result[:, max(-row, 0) :, max(-column, 0) :][:, : self.shape[0], : self.shape[1]] = values
        return result

    def _blend(self, plane: np.ndarray) -> np.ndarray:
        """A gap stays as large as it is: its neighbours blend the pixels that they do have."""
        missing = np.isnan(plane)
        if not missing.any():
            return np.asarray(self._weights @ plane)
        weight = self._weights @ (~missing).astype(plane.dtype)
        weight[missing[self._nearest[0]]] = np.nan
        return np.asarray(self._weights @ np.where(missing, 0, plane) / weight)

    def _warped(self, values: np.ndarray, resampling: Resampling) -> np.ndarray:
        # Without a rim of gaps, GDAL smears the file's edge into the pixels that only touch it.
        values, patch = np.pad(values, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan), self._patch.pad(1)
        with MemoryFile() as memory:
            with memory.open(driver="GTiff", count=len(values), dtype=values.dtype, **profile(patch)) as file:
                file.nodata = np.nan
                file.write(values)
            with (
                memory.open() as file,
                WarpedVRT(file, resampling=resampling, tolerance=NUDGE, **profile(self.grid)) as warped,
            ):
                return np.asarray(warped.read())

    @cached_property
    def _centres(self) -> np.ndarray:
        """The row and the column of the patch at each of the grid's pixel centres."""
        assert self.grid.crs
        assert self._patch.crs
        rows, columns = np.indices(self.grid.shape.yx).reshape(2, -1) + 0.5
        ground = self.grid.affine @ (columns, rows)
        if self.grid.crs != self._patch.crs:
            ground = self.grid.crs.transformer_to_crs(self._patch.crs)(*ground)
        centres = np.stack((~self._patch.affine @ ground)[::-1])
        return np.where(np.isfinite(centres), centres, -1)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """Each centre's pixel in the flattened patch, and the centres that lie outside it."""
        pixels = np.floor(self._centres + NUDGE).astype(np.int64)
        outside = ((pixels < 0) | (pixels >= np.array(self.shape)[:, None])).any(axis=0)
        return np.ravel_multi_index(tuple(pixels), self.shape, mode="clip"), np.flatnonzero(outside)

    @cached_property
    def _weights(self) -> csr_array:
        """Bilinear interpolation as a matrix, which serves every band and date, ten times as fast as a warp."""
        before, beyond = np.divmod(np.round(self._centres - 0.5, 6), 1)
        (row, column), (down, right) = before.astype(np.int64), beyond.astype(np.float32)
        corners = [(y, x) for y in (0, 1) for x in (0, 1)]
        pixels = [np.ravel_multi_index((row + y, column + x), self.shape, mode="clip") for y, x in corners]
        weights = [(down if y else 1 - down) * (right if x else 1 - right) for y, x in corners]
        entries = (np.column_stack(weights).ravel(), np.column_stack(pixels).ravel(), 4 * np.arange(len(row) + 1))
        return csr_array(entries, shape=(len(row), math.prod(self.shape)))


def profile(grid: GeoBox) -> dict[str, object]:
    """A grid in rasterio's words."""
    return {"width": grid.width, "height": grid.height, "crs": str(grid.crs), "transform": grid.affine}


def _whole_pixel_shift(source: GeoBox, grid: GeoBox) -> tuple[int, int] | None:
    """Where `grid` starts in `source`, if the two share their pixels."""
    if grid.crs != source.crs:
        return None
    to_source = ~source.affine @ grid.affine
    row, column = round(to_source.f), round(to_source.c)
    corners = [(0, 0), (grid.width, 0), (0, grid.height)]
    aligned = all(math.dist(to_source @ xy, Affine.translation(column, row) @ xy) < 1e-3 for xy in corners)
    return (row, column) if aligned else None


def _reach(source: GeoBox, grid: GeoBox, margin: int) -> tuple[int, int, int, int]:
    """Top, left, bottom and right of the source's pixels under `grid`."""
    if not overlap(grid, source):
        return 0, 0, 0, 0
    left, top, right, bottom = source.project(densified(grid.extent)).boundingbox
    before, after = (
        np.floor(np.array([top, left]) + NUDGE) - margin,
        np.ceil(np.array([bottom, right]) - NUDGE) + margin,
    )
    return int(before[0]), int(before[1]), int(after[0]), int(after[1])
