"""Stream pieces of a map into Cloud Optimized GeoTIFFs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.warp import reproject
from rasterio.windows import Window

from terraflow.data.object_store import publish
from terraflow.data.raster_file import OUTPUT_TAG
from terraflow.data.resampling import profile
from terraflow.errors import UserError
from terraflow.mapping.products import KINDS, Product, parcels_path, product_path
from terraflow.staging import staged

Piece = tuple[int, int, Sequence[np.ndarray]]  # top, left, and each product's values

GDAL_CACHE_BYTES = 64 * 2**20


def write_map(
    path: Path,
    products: Sequence[Product],
    pieces: Iterable[Piece],
    grid: GeoBox,
    final: GeoBox,
    parcels: Any = None,
    work: Path | None = None,
) -> None:
    """The pieces lie on `grid` and the files on `final`. Earlier files stay until all the new ones are whole."""
    try:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), staged(path.parent, work) as scratch:
            (folder := scratch / "drafts").mkdir()
            drafts = [folder / product.kind for product in products]
            _draft(drafts, products, pieces, grid)
            for draft, product in zip(drafts, products, strict=True):
                whole = draft if grid == final else _resampled(draft, product, final)
                _to_cog(whole, scratch / product_path(path, product.kind).name, product)
            if parcels is not None:
                from terraflow.mapping.parcels import write_parcels

                new = scratch / path.name
                write_parcels(parcels, new, product_path(new, "confidence"), parcels_path(new))
    except (RasterioError, CPLE_BaseError, OSError) as error:
        raise UserError(
            f"{path} could not be written ({error}). Check that its disk has room; the same command resumes."
        ) from error

    # What described the replaced map would be taken to describe this one.
    written = [product_path(path, each.kind) for each in reversed(products)]
    written = [parcels_path(path)] * (parcels is not None) + written
    rasters = [product_path(path, kind) for kind in KINDS]
    side_files = [Path(f"{each}{suffix}") for each in rasters for suffix in (".aux.xml", ".ovr")]
    stale = [each for each in (*rasters, parcels_path(path), *side_files) if each not in written]
    for each in stale:
        each.unlink(missing_ok=True)
    publish(written, stale)


def _draft(paths: Sequence[Path], products: Sequence[Product], pieces: Iterable[Piece], grid: GeoBox) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(_create(*each, grid)) for each in zip(paths, products, strict=True)]
        for top, left, planes in pieces:
            for values, file in zip(planes, files, strict=True):
                file.write(values, window=Window(left, top, values.shape[2], values.shape[1]))


def _resampled(draft: Path, product: Product, grid: GeoBox) -> Path:
    path = draft.with_suffix(".resampled")
    with rasterio.open(draft) as source, _create(path, product, grid) as target:
        reproject(rasterio.band(source, source.indexes), rasterio.band(target, target.indexes))
    return path


def _to_cog(draft: Path, path: Path, product: Product) -> None:
    rasterio.shutil.copy(
        draft, path, driver="COG", compress="deflate", bigtiff="if_safer", num_threads="all_cpus",
        overview_resampling="nearest" if product.kind == "map" else "average",
        # A block holds all its bands, and should fit GDAL's cache.
        blocksize=512 if len(product.bands) <= 16 else 128,
    )  # fmt: skip
    # GDAL does not report a write that fails as the file closes.
    with rasterio.open(path) as file:
        for _, window in file.block_windows():
            file.read(window=window)


def _create(path: Path, product: Product, grid: GeoBox) -> Any:
    file = rasterio.open(
        path, "w", driver="GTiff", count=len(product.bands), dtype=product.dtype, nodata=product.nodata, tiled=True,
        bigtiff="if_safer", interleave="band", **profile(grid),
    )  # fmt: skip
    file.update_tags(**{OUTPUT_TAG: product.kind} | product.tags)
    file.descriptions = product.bands
    if product.colours:
        file.write_colormap(1, product.colours)
    return file
