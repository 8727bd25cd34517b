"""Stream blocks of probabilities into Cloud Optimized GeoTIFFs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from terraflow.data.raster import OUTPUT_TAG
from terraflow.mapping.products import KINDS, Product, product_path
from terraflow.staging import staged

Block = tuple[int, int, np.ndarray]  # top, left, probabilities

GDAL_CACHE_BYTES = 256 * 2**20


def write_map(path: Path, products: Sequence[Product], blocks: Iterable[Block], grid: GeoBox, final: GeoBox) -> None:
    """The blocks lie on `grid` and the files on `final`. Earlier files stay until all the new ones are whole."""
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), staged(path.parent) as scratch:
        (drafts := scratch / "drafts").mkdir()
        with ExitStack() as stack:
            files = [stack.enter_context(_create(drafts / product.kind, product, grid)) for product in products]
            for top, left, probabilities in blocks:
                unobserved = np.isnan(probabilities[0])
                for product, file in zip(products, files, strict=True):
                    values = np.where(unobserved, product.nodata, product.from_probabilities(probabilities))
                    file.write(values.astype(product.dtype), window=Window(left, top, *unobserved.shape[::-1]))
        for product in products:
            _finish(drafts / product.kind, scratch / product_path(path, product.kind).name, product, final)

    # What described the replaced map would be taken to describe this one.
    for kind in KINDS:
        companion = product_path(path, kind)
        if kind not in (product.kind for product in products):
            companion.unlink(missing_ok=True)
        for suffix in (".aux.xml", ".ovr"):
            Path(f"{companion}{suffix}").unlink(missing_ok=True)


def _create(path: Path, product: Product, grid: GeoBox) -> Any:
    file = rasterio.open(
        path, "w", driver="GTiff", width=grid.width, height=grid.height, crs=str(grid.crs), transform=grid.affine,
        count=len(product.bands), dtype=product.dtype, nodata=product.nodata, tiled=True, bigtiff="if_safer",
    )  # fmt: skip
    file.update_tags(**{OUTPUT_TAG: product.kind})
    file.descriptions = product.bands
    if product.colours:
        file.write_colormap(1, product.colours)
    return file


def _finish(draft: Path, path: Path, product: Product, final: GeoBox) -> None:
    with ExitStack() as stack:
        source = stack.enter_context(rasterio.open(draft))
        if source.shape != final.shape.yx:
            source = stack.enter_context(
                WarpedVRT(source, transform=final.affine, width=final.width, height=final.height)
            )
        rasterio.shutil.copy(
            source, path, driver="COG", compress="deflate", bigtiff="if_safer", num_threads="all_cpus",
            overview_resampling="nearest" if product.kind == "map" else "average",
        )  # fmt: skip
