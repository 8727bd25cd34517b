"""A STAC item's files, read tile by tile through odc-stac and kept on disk."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import ClassVar

import numpy as np
import odc.stac
import pystac
import rasterio
from odc.geo.geobox import GeoBox
from odc.loader import RasterSource
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from terraflow.data.grid import part
from terraflow.data.raster import Raster
from terraflow.data.sources.access import BACKOFF, Access, redacted
from terraflow.data.sources.tile_cache import cached
from terraflow.errors import UserError

TILE = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class Asset(Raster):
    remote: ClassVar[bool] = True

    item: pystac.Item
    key: str
    access: Access

    def fetch(self, indexes: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ma.MaskedArray:
        rows, columns = window.toslices()
        if shape != (window.height, window.width):
            values = self._load(self.grid[rows, columns].zoom_to(shape))
        else:
            tops, lefts = (range(span.start // TILE * TILE, span.stop, TILE) for span in (rows, columns))
            tiles = {(y, x): self._load(part(self.grid, y, x, TILE, TILE)) for y, x in product(tops, lefts)}
            whole = np.block([[tiles[y, x] for x in lefts] for y in tops])
            values = whole[rows.start - tops[0] :, columns.start - lefts[0] :][: shape[0], : shape[1]]
        return np.ma.array(values[None], mask=values[None] == self.nodata)

    def version(self) -> object:
        return redacted(self.item.assets[self.key].href), self.item.properties.get("updated")

    def _load(self, grid: GeoBox) -> np.ndarray:
        return cached((self.version(), grid.shape.yx, tuple(grid.affine)), lambda: self._download(grid))

    def _download(self, grid: GeoBox, tried: int = 0) -> np.ndarray:
        href = self.item.assets[self.key].href
        signed = self.access.signed(href, self.item.collection_id or "", renew=tried == 1)
        try:
            with rasterio.Env(**self.access.gdal_options):
                cube = odc.stac.load([self.item], [self.key], geobox=grid, patch_url=lambda _: signed)
            return np.asarray(cube[self.key][0])
        except (RasterioError, CPLE_BaseError) as error:
            cause = redacted(str(error.__cause__ or error))
        if tried == self.access.retries:
            raise UserError(
                f"{redacted(href)} could not be read in {tried + 1} tries ({cause}). "
                "Check the network and your keys, and run again; what was read is kept."
            )
        time.sleep(BACKOFF * 2**tried)
        return self._download(grid, tried + 1)


def open_assets(item: pystac.Item, keys: Sequence[str], access: Access) -> list[Asset]:
    """From the item's metadata alone."""
    assets = []
    for key in keys:
        # Loading parses every asset of the item that it is given.
        alone = pystac.Item(
            item.id, item.geometry, item.bbox, item.datetime, item.properties, stac_extensions=item.stac_extensions,
            collection=item.collection_id, assets={key: item.assets[key].clone()},
        )  # fmt: skip
        href = alone.assets[key].href = item.assets[key].get_absolute_href() or item.assets[key].href
        with warnings.catch_warnings(action="ignore"):
            source = odc.stac.parse_item(alone).bands.get((key, 1))
        # A catalogue must not be able to point at this machine's own files.
        if not (
            href.startswith(("http://", "https://", "s3://"))
            and isinstance(source, RasterSource)
            and isinstance(source.geobox, GeoBox)
        ):
            raise UserError(
                f"The asset {key} of {item.id} is not a map-projected raster on the web or S3. "
                "Choose another collection; for radar, a terrain-corrected one (RTC)."
            )
        assert source.meta
        assets.append(
            Asset(
                path=Path(item.id, key),
                grid=source.geobox,
                dtype=source.meta.data_type or "float32",
                descriptions=(None,),
                scales=(1,),
                offsets=(0,),
                nodata=source.meta.nodata,
                has_overviews=True,
                item=alone,
                key=key,
                access=access,
            )
        )
    return assets
