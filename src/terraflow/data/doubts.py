"""Values that could mean two things. Each message names the setting that decides."""

from collections.abc import Mapping, Sequence

import numpy as np

from terraflow.data.look import Look
from terraflow.data.offset import OFFSET
from terraflow.data.sensors import unit_of
from terraflow.data.units import Conversion
from terraflow.stated import SCENE_FILE, Kind, Stated

# Clouds and seasons change values some ten times; a wrong scale changes them 255 or 10,000 times.
WRONG_SCALE = 50
# Even cities are seldom brighter in VH than this, in dB. Amplitudes taken for power always are, over land.
BRIGHTEST_VH = -9.5


def offset_doubt(modality: str, where: object, conversion: Conversion) -> str:
    scale = conversion.scales[0] / conversion.factor
    scaled = f"scale: {scale:g}, " * (scale != 1)
    return (
        f"{where} has no dark pixels. It may hold Sentinel-2's +1000 offset (processing baseline 04.00 and later), "
        f"or be hazy, and its metadata does not say.\nState which in {SCENE_FILE}:  "
        f"{modality}: {{{scaled}offset: {-OFFSET / conversion.factor:g}}}  or  {modality}: {{{scaled}offset: 0}}\n"
        "A stated offset is not taken off images whose dark pixels show that they lack it."
    )


def _amplitude_doubt(
    modality: str, looks: Sequence[Look], conversion: Conversion, stated: Stated, where: object
) -> str | None:
    levels = [look.median["VH"] for look in looks if "VH" in look.median]
    if stated.backscatter or not conversion.decibels_per_decade or not levels or np.median(levels) < BRIGHTEST_VH:
        return None
    return (
        f"{where} holds linear backscatter that is too bright for power, and may be amplitude.\n"
        f"State which in {SCENE_FILE}:  {modality}: {{backscatter: amplitude}}  or  {modality}: {{backscatter: power}}"
    )


def _landsat_doubt(
    modality: str, looks: Sequence[Look], conversion: Conversion, stated: Stated, where: object
) -> str | None:
    """Collection 2 stores no reflectance as 7,273."""
    floors = [value for look in looks for value in look.floor.values()]
    if modality != "LANDSATC2" or stated.scale or conversion.factor != 1 or min(floors, default=0) < 5000:
        return None
    return (
        f"{where} has no dark pixels, and may hold Collection 2's numbers without their scale.\n"
        f"State which in {SCENE_FILE}:  {modality}: {{scale: 0.0000275, offset: -0.2}}  or  {modality}: {{scale: 1}}"
    )


def value_doubt(
    modality: str, looks: Sequence[Look], conversion: Conversion, stated: Stated, where: object
) -> str | None:
    doubts = (check(modality, looks, conversion, stated, where) for check in (_amplitude_doubt, _landsat_doubt))
    return next(filter(None, doubts), None)


def has_free_scale(modality: str, kind: Kind) -> bool:
    """Known units are settled on reading. Weather and terrain rightly differ a lot from place to place."""
    return unit_of(modality) is None and kind in ("optical", "radar")


def scale_doubt(modality: str, kind: Kind, looks: Mapping[str, Look]) -> str | None:
    """Whether some images, given by their names, are on another scale than the rest."""
    sizes = sorted(
        (size, name)
        for name, look in looks.items()
        if (size := max(map(abs, (*look.floor.values(), *look.top.values())), default=0))
    )
    if len(sizes) < 2 or not has_free_scale(modality, kind):
        return None
    steps = np.diff(np.log([size for size, _ in sizes]))
    (small, lesser), (large, greater) = sizes[steps.argmax()], sizes[steps.argmax() + 1]
    # A dark or flat image is only small. One on another scale is fractions where the others are large numbers.
    if large < WRONG_SCALE * small or small > 2 or large < 20:
        return None
    return (
        f"{greater} holds values up to {large:.4g} and {lesser} only up to {small:.4g}, yet both are {modality}.\n"
        f"Export them on one scale, or state each scene's in its {SCENE_FILE}:  {modality}: {{scale: ...}}\n"
        f"If they are right as they are:  {modality}: {{scale: 1}}"
    )
