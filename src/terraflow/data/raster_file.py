"""GeoTIFF, JPEG 2000 and VRT files, also inside archives."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from terraflow.data.colours import Colours
from terraflow.data.formats import is_archive
from terraflow.data.open_files import gdal_env, open_file
from terraflow.data.raster import GLIMPSE, LARGEST_WHOLE, Raster
from terraflow.data.stand_ins import gdal_options, size_of, stands_for
from terraflow.errors import UserError, unreadable
from terraflow.parallel import map_all

OUTPUT_TAG, LEGEND_TAG = "TERRAFLOW_OUTPUT", "TERRAFLOW_LEGEND"
YEAR_TAG, CAUTION_TAG = "TERRAFLOW_YEAR", "TERRAFLOW_CAUTION"
RISK_TAG = "TERRAFLOW_RISK"
MOST_GLIMPSES_KEPT = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class RasterFile(Raster):
    colours: Colours
    tags: dict[str, str]
    parts: tuple[Path, ...]  # the files that a VRT points to
    has_alpha: bool
    has_gaps: bool  # a nodata value or a mask
    address: str  # GDAL's, which holds in any process
    # Taken while the file was open anyway, by shape; handed out once.
    glimpses: dict[tuple[int, int], np.ma.MaskedArray] = field(default_factory=dict)

    def fetch(self, indexes: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ma.MaskedArray:
        if shape in self.glimpses and (window.height, window.width) == self.grid.shape.yx:
            return np.ma.asarray(self.glimpses.pop(shape)[np.array(indexes) - 1])
        with _opened(self.path, self.address) as file:
            return self.fetch_from(file, indexes, window, shape)

    def fetch_from(
        self, file: Any, indexes: Sequence[int], window: Window | None, shape: tuple[int, int]
    ) -> np.ma.MaskedArray:
        stored = file.read(list(indexes), window=window, out_shape=shape, masked=self.has_gaps)
        # GDAL calls any fourth byte band alpha, near infrared too. A real one is 0 under black.
        return np.ma.array(
            stored, mask=np.broadcast_to(~stored.any(axis=0), stored.shape) if self.has_alpha else np.ma.nomask
        )

    @property
    def stored_bytes(self) -> int:
        if stands_for(self.path):
            return size_of(self.path)
        return self.path.stat().st_size if self.path.is_file() and not self.parts else super().stored_bytes

    def version(self) -> object:
        return [file_version(_archive_of(path) or path) for path in (self.path, *self.parts)]


def open_raster(path: Path) -> RasterFile:
    (raster,) = open_rasters([path])
    if isinstance(raster, UserError):
        raise raster
    return raster


def open_rasters(paths: Sequence[Path], glimpse: bool = False) -> list[RasterFile | UserError]:
    """Each file, or why it can't be opened."""

    def attempt(path: Path) -> RasterFile | UserError:
        try:
            return _open(path, glimpse and len(paths) <= MOST_GLIMPSES_KEPT)
        except UserError as error:
            return error

    # With small files, threads would only queue for Python.
    large = len(paths) > 1 and any(
        path.is_file() and path.stat().st_size > 2**17 for path in paths[:: 1 + len(paths) // 9]
    )
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return map_all(attempt, paths, min(os.cpu_count() or 1, 8) if large else 1)


def _open(path: Path, glimpse: bool) -> RasterFile:
    with _opened(path, address := _address(path)) as file:
        table = file.colormap(1) if file.colorinterp[0] == ColorInterp.palette else {}
        raster = RasterFile(
            path=path,
            grid=GeoBox(file.shape, file.transform, file.crs.to_wkt() if file.crs else None),
            dtype=file.dtypes[0],
            descriptions=file.descriptions,
            scales=file.scales,
            offsets=file.offsets,
            nodata=file.nodata,
            has_overviews=bool(file.overviews(1)),
            blocks=file.block_shapes[0],
            address=address,
            colours={code: colour[:3] for code, colour in table.items()},
            tags=file.tags(),
            parts=tuple(Path(name) for name in file.files[1:]) if file.driver == "VRT" else (),
            has_alpha=MaskFlags.alpha in (flags := file.mask_flag_enums)[0],
            has_gaps=MaskFlags.alpha not in flags[0] and any(MaskFlags.all_valid not in own for own in flags),
        )
        if glimpse and max(file.shape) <= LARGEST_WHOLE and file.count <= GLIMPSE:
            shape = (min(file.height, GLIMPSE), min(file.width, GLIMPSE))
            raster.glimpses[shape] = raster.fetch_from(file, file.indexes, None, shape)
        # The last pixel is stored last, so this finds a truncated file now and not deep into a run.
        file.read(file.count, window=Window(file.width - 1, file.height - 1, 1, 1))
    return raster


def output_kind(path: Path) -> str | None:
    """Which of our own outputs the file is, if it is one."""
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        _opened(path, _address(path)) as file,
    ):
        kind: str | None = file.tags().get(OUTPUT_TAG)
    return kind


def file_version(path: Path) -> object:
    return (path.resolve(), (stat := path.stat()).st_size, stat.st_mtime_ns) if path.exists() else path


def _archive_of(path: Path) -> Path | None:
    return next(filter(is_archive, path.parents), None)


def _address(path: Path) -> str:
    if archive := _archive_of(path):
        return f"/vsi{archive.suffix[1:].lower()}/{path.absolute().as_posix()}"
    return stands_for(path) or str(path.absolute())


@contextmanager
def _opened(path: Path, address: str) -> Iterator[Any]:
    remote = gdal_options() if address.startswith("/vsis3/") else {}
    try:
        # Listing a folder of thousands of files takes longer than opening one. Side files are still looked for.
        with gdal_env(GDAL_DISABLE_READDIR_ON_OPEN=True, **remote), open_file(address) as file:
            yield file
    except RasterioIOError as error:
        if remote:
            raise UserError(
                f"s3://{address.removeprefix('/vsis3/')} can't be read ({error}). Check the object and your access."
            ) from None
        raise unreadable(path, "a raster", present=address.startswith("/vsi")) from error
