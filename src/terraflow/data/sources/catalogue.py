"""Search a STAC catalogue for a scene's images."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pystac
import pystac_client
from odc.geo.geom import BoundingBox, Geometry, box
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO

from terraflow.data.grid import densified
from terraflow.data.offset import OFFSET
from terraflow.data.sensors import SENSORS, SENTINEL_2, band_name, kind_of, modality_name, usual_bands
from terraflow.data.sources.access import Access, redacted
from terraflow.data.sources.assets import open_assets
from terraflow.data.sources.image import Image, Name, Selection
from terraflow.data.sources.products import offset_of_baseline
from terraflow.errors import UserError, listing
from terraflow.stated import SCENE_FILE, Search, Stated

PAGE = 100
MOST_ITEMS = 20_000


@dataclass(frozen=True)
class Preset:
    url: str
    collections: dict[str, str] = field(default_factory=dict)
    token_path: str | None = None  # from the catalogue's address
    s3_endpoint: str | None = None


PRESETS = {
    "earth-search": Preset("https://earth-search.aws.element84.com/v1", {"S2L2A": "sentinel-2-l2a"}),
    "planetary-computer": Preset(
        "https://planetarycomputer.microsoft.com/api/stac/v1",
        {"S2L2A": "sentinel-2-l2a", "S1RTC": "sentinel-1-rtc", "DEM": "cop-dem-glo-30"},
        token_path="../../sas/v1/token/",
    ),
    "cdse": Preset(
        "https://stac.dataspace.copernicus.eu/v1",
        {"S2L2A": "sentinel-2-l2a"},
        s3_endpoint="eodata.dataspace.copernicus.eu",
    ),
}


def area_of(search: Search, folder: Path) -> Geometry:
    if isinstance(search.area, str):
        from terraflow.data.shapes import read_shapes

        shapes = read_shapes(folder / search.area)
        return BoundingBox(*shapes.total_bounds).polygon.assign_crs(shapes.crs)
    west, south, east, north = search.area
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise UserError(f"The area {list(search.area)} is not [west, south, east, north] in degrees. Correct it.")
    return box(west, south, east, north, "EPSG:4326")


def search_catalogue(
    search: Search, area: Geometry, selection: Selection, stated: Mapping[str, Stated]
) -> Iterator[Image]:
    if search.catalogue not in PRESETS and not search.catalogue.startswith(("http://", "https://")):
        raise UserError(f"There is no catalogue {search.catalogue}. Give {listing(PRESETS)}, or a STAC API's URL.")
    preset = next(
        (each for name, each in PRESETS.items() if search.catalogue.rstrip("/") in (name, each.url)),
        Preset(search.catalogue),
    )
    url = search.url or preset.url
    access = Access(url, preset.token_path, preset.s3_endpoint, search.timeout, search.retries)
    start = max(filter(None, (search.start, selection.start)), default=None)
    end = min(filter(None, (search.end, selection.end)), default=None)
    for modality, collection in _collections(search, preset).items():
        entry = stated.get(modality, Stated())
        if entry.ignore or not selection.wants(modality):
            continue
        static = kind_of(modality) == "terrain"
        if not static and not (start and end and start <= end):
            raise UserError(
                "A catalogue needs a period. Give `start` and a later `end` under `stac`, or --start and --end."
            )
        items = _items(access, collection, area, None if static else (start, end))
        items = [item for item in items if item.properties.get("eo:cloud_cover", 0) <= search.max_cloud_cover]
        if not items:
            raise UserError(
                f"{redacted(url)} has no item of {collection} for this area and period. "
                f"Check `area` (longitude first), the period, `max_cloud_cover` and `modalities` in {SCENE_FILE}."
            )
        for rank, item in enumerate(_latest_versions(items)):
            yield from _images(item, modality, f"{rank:06}", static, entry, access)


def _collections(search: Search, preset: Preset) -> dict[str, str]:
    given = search.modalities if isinstance(search.modalities, dict) else dict.fromkeys(search.modalities, "")
    collections = {
        modality_name(name): each or preset.collections.get(modality_name(name)) for name, each in given.items()
    }
    for name, collection in collections.items():
        if name not in SENSORS or not collection:
            raise UserError(
                f"No collection of {redacted(search.catalogue)} is known as {name}. Under `stac`, name one for each of "
                f"{listing(SENSORS)} that you want:  modalities: {{S2L2A: sentinel-2-l2a}}"
            )
    return {name: collection for name, collection in collections.items() if collection}


def _items(
    access: Access, collection: str, area: Geometry, period: tuple[date | None, date | None] | None
) -> list[pystac.Item]:
    transport = StacApiIO(timeout=access.timeout, max_retries=access.retry)
    bounds = densified(area).to_crs("EPSG:4326").boundingbox
    try:
        search = pystac_client.Client.open(access.url, stac_io=transport, timeout=access.timeout).search(
            collections=[collection],
            bbox=tuple(bounds),
            datetime=period and "{}/{}".format(*period),
            limit=PAGE,
            max_items=MOST_ITEMS + 1,
        )
        items = list(search.items())
    except (APIError, pystac.STACError, pystac.STACTypeError, NotImplementedError, ValueError, KeyError) as error:
        raise UserError(
            f"{redacted(access.url)} could not be searched ({redacted(str(error))[:300]}). "
            "Check the address and the network, and run again."
        ) from None
    if len(items) > MOST_ITEMS:
        raise UserError(f"{collection} has over {MOST_ITEMS:,} items for this scene. Choose a smaller area or period.")
    return items


def _latest_versions(items: list[pystac.Item]) -> list[pystac.Item]:
    """A reprocessed image is listed again, with the same time and outline."""
    latest = {}
    for item in sorted(items, key=lambda item: (_baseline(item) or "", item.id)):
        latest[_time(item), *(round(edge, 2) for edge in item.bbox or ())] = item
    return sorted(latest.values(), key=lambda item: item.id)


def _images(
    item: pystac.Item, modality: str, product: str, static: bool, stated: Stated, access: Access
) -> Iterator[Image]:
    renamed = (stated.bands if isinstance(stated.bands, dict) else {}) | {"data": usual_bands(modality)[0]}
    keys: dict[str, str] = {}
    # Of `B02_10m` and `B02_20m`, the first is the finer.
    for key in sorted(item.assets):
        band = band_name(modality, renamed.get(key, re.sub(r"_\d0m$", "", key)))
        if band in (*usual_bands(modality), "SCL", "QA_PIXEL", "Fmask"):
            keys.setdefault(band, key)
    if keys.keys().isdisjoint(usual_bands(modality)):
        raise UserError(
            f"The item {item.id} has the assets {listing(item.assets)}, and none is a band of {modality}. "
            f"Name them in {SCENE_FILE}:  {modality}: {{bands: {{asset: {usual_bands(modality)[0]}}}}}"
        )
    for (band, key), raster in zip(keys.items(), open_assets(item, list(keys.values()), access), strict=True):
        owner = modality if band in usual_bands(modality) else band
        scaling = _scaling(item, item.assets[key].extra_fields, modality)
        yield Image(Name(owner, None if static else _time(item), (band,), product, scaling=scaling), raster, {1: None})


def _scaling(item: pystac.Item, asset: dict[str, Any], modality: str) -> tuple[float, float]:
    described = (asset.get("raster:bands") or [{}])[0]
    scale, offset = (described.get(key, asset.get(f"raster:{key}")) for key in ("scale", "offset"))
    if modality not in SENTINEL_2:
        return scale or 1, offset or 0
    # Earth Search removes the offset, and still describes it.
    if item.properties.get("earthsearch:boa_offset_applied"):
        return 1, 0
    if offset is not None:
        return 1, -OFFSET * bool(offset)
    return 1, offset_of_baseline(_baseline(item) or "0")


def _baseline(item: pystac.Item) -> str | None:
    text = item.properties.get("s2:processing_baseline", item.properties.get("processing:version"))
    return text if re.fullmatch(r"\d\d\.\d\d", str(text)) else None


def _time(item: pystac.Item) -> datetime:
    time = item.datetime or item.common_metadata.start_datetime
    assert time
    return time.astimezone(UTC).replace(tzinfo=None, microsecond=0)
