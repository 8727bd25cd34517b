"""PASTIS and PASTIS-R: crop types in France, in GEO-Bench-2's packaging and in the original one."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from terraflow.datasets.chips import RADAR, TEN_BANDS, Chip, Entry, Origin, Stack, without
from terraflow.datasets.tortilla import Item, tortilla_entries
from terraflow.errors import unreadable

ORIGIN = Origin(
    "PASTIS",
    "metadata.geojson beside the folders DATA_S2, ANNOTATIONS and, with radar, DATA_S1A and DATA_S1D",
    "https://zenodo.org/records/5735646",
)
SENSORS = ("S2", "S1A", "S1D")
VOID = 19


def geobench_entries(root: Path, dates: int) -> list[Entry]:
    def read(items: dict[str, Item]) -> Chip:
        series = {name: (items[name.lower()].array(), items[name.lower()].row["dates"]) for name in SENSORS}
        return _chip(series, items["semantic"].array(), dates)

    return tortilla_entries(root, "pastis", read)


def original_entries(root: Path, dates: int) -> list[Entry]:
    ORIGIN.require([root / "metadata.geojson", root / "DATA_S2", root / "ANNOTATIONS"])
    sensors = SENSORS if (root / "DATA_S1A").exists() or (root / "DATA_S1D").exists() else SENSORS[:1]
    try:
        patches = [
            feature["properties"] for feature in json.loads((root / "metadata.geojson").read_bytes())["features"]
        ]
    except (ValueError, KeyError) as error:
        raise unreadable(root / "metadata.geojson", "PASTIS's list of patches") from error

    def read(patch: Mapping[str, Any], files: Sequence[Path]) -> Chip:
        *arrays, target = map(np.load, files)
        series = {
            name: (values, _in_order(patch[f"dates-{name}"])) for name, values in zip(sensors, arrays, strict=True)
        }
        return _chip(series, target, dates)

    entries = []
    for patch in patches:
        name, split = str(patch["ID_PATCH"]), {4: "validation", 5: "test"}.get(int(patch["Fold"]), "train")
        files = [
            *(root / f"DATA_{each}/{each}_{name}.npy" for each in sensors),
            root / f"ANNOTATIONS/TARGET_{name}.npy",
        ]
        ORIGIN.require(files)
        entries.append(Entry(name, split, files, partial(read, patch, files)))
    return entries


def _in_order(days: str | Mapping[str, int]) -> list[int]:
    by_frame = json.loads(days) if isinstance(days, str) else days
    return [by_frame[frame] for frame in sorted(by_frame, key=int)]


def _chip(series: Mapping[str, tuple[np.ndarray, Sequence[int]]], target: np.ndarray, count: int) -> Chip:
    """Both orbits are S1GRD, each with `count` dates of its own. Their third band is only the difference of the two."""
    stacks = []
    for name, (values, days) in series.items():
        dates = [date.fromisoformat(str(day)) for day in days]
        if name == "S2":
            stacks.append(Stack("S2L2A", values, dates, TEN_BANDS))
        else:
            stacks.append(Stack("S1GRD", values[:, :2].astype(np.float32), dates, RADAR))
    return Chip([stack.thinned(count) for stack in stacks], without(target[0], VOID))
