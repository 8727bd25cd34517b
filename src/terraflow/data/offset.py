"""Whether Sentinel-2's +1000 is in the pixels. Metadata is often wrong about it, and dark pixels tell."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from enum import Enum, auto

from terraflow.data.look import Look
from terraflow.data.units import Conversion

OFFSET = 1000
# Older images have it only if they were reprocessed, so those before and after this day are judged apart.
INTRODUCED = date(2022, 1, 25)
# Atmospheric correction often overshoots in these.
UNRELIABLE = ("B01", "B09")
VISIBLE = ("B02", "B03")
INFRARED = ("B08", "B8A")


class Evidence(Enum):
    ABSENT = auto()  # a tenth of the pixels would be well below nothing without it
    DARK = auto()  # some would
    NONE = auto()  # bright all over, like desert, snow or cloud
    LIKELY = auto()  # plants or water, and nothing dark: the offset, or haze
    PRESENT = auto()  # plants, and shade or water that lies just above 1,000 in the visible and the infrared alike


def evidence(look: Look, removed: float) -> Evidence:
    """`removed` has been taken off the pixels that were looked at."""
    floors, tenths = (
        {band: value + removed for band, value in values.items() if band not in UNRELIABLE}
        for values in (look.floor, look.tenth)
    )
    if not floors:
        return Evidence.NONE
    if min(tenths.values()) < 0.7 * OFFSET:
        return Evidence.ABSENT
    if (floor := min(floors.values())) < 0.8 * OFFSET:
        return Evidence.DARK
    infrared = [band for band in INFRARED if band in floors]
    if not infrared:
        return Evidence.LIKELY if "B02" in floors and floor < 1.35 * OFFSET else Evidence.NONE
    if look.green < 0.05 or floor > 1.7 * OFFSET:
        visible = min((tenths[band] for band in VISIBLE if band in tenths), default=0)
        shows_water = tenths[infrared[0]] < min(1.15 * OFFSET, visible - 20)
        return Evidence.LIKELY if shows_water else Evidence.NONE
    return Evidence.PRESENT if max(floors["B04"], floors[infrared[0]]) < 1.25 * OFFSET else Evidence.LIKELY


def judge(images: Sequence[tuple[date | None, bool, Evidence]], settled: bool) -> list[bool | None]:
    """For each image's date, declared offset and evidence: whether it has the offset, or None if that is open.

    An image that shows nothing follows the others of its time and declaration. If the user has `settled` the offset,
    none is found where none is declared.
    """
    groups = [((day or INTRODUCED) >= INTRODUCED, declared) for day, declared, _ in images]
    tallies: dict[object, Counter[Evidence]] = defaultdict(Counter)
    for group, (*_, shown) in zip(groups, images, strict=True):
        tallies[group][shown] += 1
    return [
        _verdict(declared, shown, tallies[group]) if declared or not settled else False
        for group, (_, declared, shown) in zip(groups, images, strict=True)
    ]


def offset_in(conversion: Conversion) -> bool:
    return abs(conversion.offsets[0] + OFFSET) < 1


def corrected(conversion: Conversion, present: bool) -> Conversion:
    declared = offset_in(conversion)
    if not (present or declared):
        return conversion
    remark = {
        (True, True): "the +1000 offset is removed",
        (False, True): "the +1000 offset is removed: it is not declared, but the darkest pixels show it",
        (True, False): "the declared +1000 offset is not removed where dark pixels show that it is already gone",
    }[declared, present]
    offsets = tuple(offset + OFFSET * (declared - present) for offset in conversion.offsets)
    fills = (*conversion.fills, 0) if present else tuple(filter(None, conversion.fills))
    return replace(conversion, offsets=offsets, fills=fills, remarks=(*conversion.remarks, remark))


def _verdict(declared: bool, shown: Evidence, tally: Counter[Evidence]) -> bool | None:
    against = tally[Evidence.ABSENT] + tally[Evidence.DARK] * (not declared)
    in_favour = tally[Evidence.LIKELY] + tally[Evidence.PRESENT]
    if declared:
        return shown in (Evidence.LIKELY, Evidence.PRESENT) or (shown != Evidence.ABSENT and against <= in_favour)
    # Haze makes a few images in a hundred look this way.
    if shown in (Evidence.ABSENT, Evidence.DARK) or 3 * in_favour <= against:
        return False
    return True if tally[Evidence.PRESENT] and not against else None
