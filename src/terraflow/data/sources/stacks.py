"""Files that hold many dates, named in their bands or in a side file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from terraflow.data.limits import require_within_limit
from terraflow.data.raster import Raster
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, band_name, usual_bands
from terraflow.data.sources.image import Image, Name
from terraflow.data.sources.naming import timestamp, without_dates
from terraflow.errors import UserError
from terraflow.stated import SCENE_FILE, Stated

DATE_LISTS = (".csv", ".txt", ".dates")
LARGEST_DATE_LIST = 2**20

Plane = tuple[datetime, str | None]  # a band's date and name


def dated_bands(raster: Raster, name: Name, stated: Stated, folder: Path, lists: Sequence[Path]) -> list[Plane] | None:
    """None for a raster of one date. `lists` are the text files beside it."""
    count = len(raster.descriptions)
    if isinstance(stated.dates, list):
        return _spread(raster, name, stated, [datetime(day.year, day.month, day.day) for day in stated.dates])
    if stated.dates:
        return _spread(raster, name, stated, _dates_in(folder / stated.dates))
    times = [timestamp(text or "") for text in raster.descriptions]
    if all(times) and (len(set(times)) > 1 or not name.time):
        pairs = zip(times, raster.descriptions, strict=True)
        return [(time, re.sub(r"^X$", "", without_dates(text or "")) or None) for time, text in pairs if time]
    if (name.time is None and count > 1 and not any(raster.descriptions[1:])) or len(set(times)) > 1:
        return _from_side_file(raster, name, stated, lists)
    return None


def split_stack(raster: Raster, name: Name, planes: Sequence[Plane]) -> list[Image]:
    require_within_limit(len({time for time, _ in planes}), "dates", raster.path)
    images: dict[tuple[datetime, str], dict[int, str | None]] = defaultdict(dict)
    # Earth Engine puts each image's name before the band's: `..._T33TVM_B4`.
    parts = [(text or "").rpartition("_") for _, text in planes]
    known = (*usual_bands(name.modality), *CLOUD_MASKS)
    is_known = [band_name(name.modality, last) in known for *_, last in parts]
    by_time = defaultdict(set)
    for time, text in planes:
        by_time[time].add(text)
    prefixed = any(is_known) or len({frozenset(texts) for texts in by_time.values()}) > 1
    for index, ((time, text), (tile, _, last)) in enumerate(zip(planes, parts, strict=True)):
        band = last if prefixed and text else text
        if is_known[index] or not (name.modality in SENSORS and any(is_known)):
            images[time, tile * prefixed][index + 1] = None if band == name.modality else band
    return [
        Image(replace(name, time=time, product=name.product + tile), raster, bands)
        for (time, tile), bands in images.items()
    ]


def _from_side_file(raster: Raster, name: Name, stated: Stated, lists: Sequence[Path]) -> list[Plane] | None:
    """The list that is named as the raster, or else the only one with a date for each band."""
    for path in lists:
        if path.stem in (raster.path.stem, raster.path.name, f"{raster.path.stem}_dates") and (
            dates := _found_in(path)
        ):
            return _spread(raster, name, stated, dates)
    fitting = {tuple(dates) for path in lists if len(dates := _found_in(path)) == len(raster.descriptions)}
    is_one_image = len(name.bands) != 1 and len(raster.descriptions) == len(stated.bands or usual_bands(name.modality))
    return _spread(raster, name, stated, fitting.pop()) if len(fitting) == 1 and not is_one_image else None


def _found_in(path: Path) -> list[datetime]:
    try:
        return _dates_in(path) if path.is_file() and path.stat().st_size <= LARGEST_DATE_LIST else []
    except UserError:
        return []


def _dates_in(path: Path) -> list[datetime]:
    from terraflow.data.tables.cells import as_times
    from terraflow.data.tables.sheet import read_list

    if (cells := read_list(path)).empty:
        raise UserError(f"{path} holds no dates. Write one on each line, as YYYY-MM-DD.")
    return list(as_times(cells, path, None).dt.to_pydatetime())


def _spread(raster: Raster, name: Name, stated: Stated, dates: Sequence[datetime]) -> list[Plane]:
    count = len(raster.descriptions)
    bands, rest = divmod(count, len(dates))
    if rest:
        raise UserError(f"{raster.path} has {count} bands, which is no multiple of its {len(dates)} dates. Check them.")
    if bands > 1 and len(dates) > 1 and not stated.order:
        raise UserError(
            f"{raster.path} has {bands} bands for each of {len(dates)} dates, in an unknown order. If it holds all of "
            f"the first date and then the next, write in {SCENE_FILE}:  {name.modality}: {{order: date}}\n"
            "If it holds all of the first band and then the next:  order: band"
        )
    return [(dates[index % len(dates) if stated.order == "band" else index // bands], None) for index in range(count)]
