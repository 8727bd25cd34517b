"""Kuro Siwo: floods in radar, in GEO-Bench-2's packaging and in the original one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np

from terraflow.datasets.chips import RADAR, Chip, Entry, Origin, Stack, read_tiff, without
from terraflow.datasets.tortilla import Item, tortilla_entries

ORIGIN = Origin(
    "Kuro Siwo",
    "a folder data/<event>/<area>/<tile> of GeoTIFFs such as MK0_MLU_118_01_20150202.tif",
    "https://huggingface.co/datasets/orion-ai-lab/Kuro-Siwo-GeoTIFFs",
)
VALIDATION = {514, 559, 279, 520, 437, 1111003, 1111008}
TEST = {321, 561, 445, 562, 411, 1111002, 277, 1111007, 205, 1111013}
TRAIN = {130, 470, 555, 118, 174, 324, 421, 554, 427, 518, 502, 498, 497, 496, 492, 147, 267, 273, 275, 417, 567}
TRAIN |= {1111011, 1111004, 1111009, 1111010, 1111006, 1111005}
STEPS = ("SL2", "SL1", "MS1")  # the older one first
PREFIXES = (*(f"{step}_I{band}" for step in STEPS for band in RADAR), "MK0_DEM", "MK0_MLU", "MK0_MNA")
# GEO-Bench-2 dropped the dates. These are one orbit cycle apart.
NOMINAL_DATES = (date(2020, 1, 1), date(2020, 1, 13), date(2020, 1, 25))
FLOOD, IGNORED = 2, 3
LOWEST, HIGHEST = -500, 9000  # metres, of any ground


def geobench_entries(root: Path, dates: int) -> list[Entry]:
    def read(items: dict[str, Item]) -> Chip:
        power = np.stack([items[name].array() for name in ("pre_event_1", "pre_event_2", "post_event")])
        return _chip(power, NOMINAL_DATES, dates, *(items[name].array()[0] for name in ("dem", "mask", "invalid_data")))

    return tortilla_entries(root, "kuro_siwo", read)


def original_entries(root: Path, dates: int, risk: bool = False) -> list[Entry]:
    """Training takes only tiles with water, as the dataset's authors do. Risk takes only tiles with a flood."""

    def read(files: Sequence[Path], split: str) -> Chip | None:
        *radar, dem, mask, valid = (read_tiff(path)[0] for path in files)
        steps = 2 if risk else 3
        days = [date.fromisoformat(path.stem[-8:]) for path in files[: 2 * steps : 2]]
        chip = _chip(np.reshape(radar, (3, 2, *mask.shape))[:steps], days, dates, dem, mask, valid)
        wanted = (chip.labels == FLOOD).any() if risk else split != "train" or (chip.labels > 0).any()
        return replace(chip, before_event=risk) if wanted else None

    data, entries = root / "data" if (root / "data").is_dir() else root, []
    for split, events in (("train", TRAIN), ("validation", VALIDATION), ("test", TEST)):
        # The area 00 has no labels, and lies one level deeper.
        for tile in sorted({path.parent for event in events for path in data.glob(f"{event}/*/*/*.tif")}):
            found = {path.name[:7]: path for path in tile.glob("*.tif")}
            ORIGIN.require(found.get(prefix, tile / f"{prefix}_*.tif") for prefix in PREFIXES)
            files = [found[prefix] for prefix in PREFIXES]
            entries.append(Entry(tile.relative_to(data).as_posix(), split, files, partial(read, files, split)))
    if not entries:
        raise ORIGIN.lacks(root, "labelled tile")
    return entries


def _chip(
    power: np.ndarray, days: Sequence[date], count: int, dem: np.ndarray, mask: np.ndarray, valid: np.ndarray
) -> Chip:
    decibels = 10 * np.log10(np.where(np.isfinite(power) & (power > 0), power, np.nan), dtype=np.float32)
    heights = np.where((dem > LOWEST) & (dem < HIGHEST), dem, np.nan).astype(np.float32)
    radar = Stack("S1GRD", decibels, days, RADAR).take(range(len(days))[-count:])
    return Chip(
        [radar, Stack("DEM", heights[None, None], None, ("DEM",))],
        without(np.where(valid == 1, mask, IGNORED), IGNORED),
    )
