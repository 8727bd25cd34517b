"""ImpactMesh: floods and wildfires, with the two dates from before each event."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from terraflow.data.sensors import usual_bands
from terraflow.datasets.chips import Chip, Entry, Origin, Stack, read_tiff, reading, without
from terraflow.datasets.zipped_zarr import ZippedZarr
from terraflow.errors import UserError

Disaster = Literal["flood", "fire"]

SENSORS = ("S2L2A", "S1RTC")
NOMINAL_DATES = [date(2020, 1, 1), date(2020, 1, 31)]
# Among so many masks with water, the current release would have a flood.
ENOUGH_MASKS = 100


def entries(root: Path, dates: int, disaster: Disaster) -> list[Entry]:
    origin = Origin(
        f"ImpactMesh-{disaster.title()}",
        "the folder `split`, and all its tars extracted into one folder `data` beside it",
        f"https://huggingface.co/datasets/ibm-esa-geospatial/ImpactMesh-{disaster.title()}",
    )
    found, data, mask = [], root / "data", "flood" if disaster == "flood" else "wildfire"
    for split, theirs in (("train", "train"), ("validation", "val"), ("test", "test")):
        origin.require([names := root / f"split/impactmesh_{disaster}_{theirs}.txt"])
        for name in names.read_text(encoding="utf-8-sig").split():
            files = [data / f"{sensor}/{name}_{sensor}.zarr.zip" for sensor in SENSORS]
            files += [data / f"DEM/{name}_DEM.tif", data / f"MASK/{name}_annotation_{mask}.tif"]
            origin.require(files)
            found.append(Entry(name, split, files, partial(_chip, files, dates)))
    return found


def flood_class(root: Path) -> str:
    """The current masks have 1 for permanent water and 2 for flood. The earlier ones, named alike, have 1 for flood."""
    with_water = 0
    for entry in entries(root, 2, "flood"):
        with reading(entry):
            highest = read_tiff(entry.files[-1]).max()
        if highest == 2:
            return "2"
        with_water += highest == 1
    if with_water >= ENOUGH_MASKS:
        return "1"
    raise UserError(
        f"The masks in {root} hold no 2, and are too few to tell their release: 1 is flood in the earlier one, and "
        "permanent water in the current one, where flood is 2.\nFor the earlier release, write in --config:  "
        "risk: {disaster: 1}\nOr get all of it from https://huggingface.co/datasets/ibm-esa-geospatial/ImpactMesh-Flood."
    )


def _chip(files: Sequence[Path], count: int) -> Chip:
    stores = [ZippedZarr(path) for path in files[:2]]
    days = [_dates(store) for store in stores]
    stacks = [
        Stack(name, without(store["bands"][:2], -9999), own or days[0] or days[1] or NOMINAL_DATES, usual_bands(name))
        for name, store, own in zip(SENSORS, stores, days, strict=True)
    ]
    dem = Stack("DEM", without(read_tiff(files[2])[None], -9999), None, ("DEM",))
    return Chip([*(stack.take([0, 1][-count:]) for stack in stacks), dem], without(read_tiff(files[3])[0], -1), True)


def _dates(store: ZippedZarr) -> list[date] | None:
    """The first two, if both are known."""
    if stated := store.attributes.get("datetime"):
        times = np.array([text.strip()[:10] for text in stated.split(";")], "M8[D]")
    else:
        times = store.times("time").astype("M8[D]") if "time" in store else np.zeros(2, "M8[D]")
    return list(times[:2].tolist()) if (times[:2] > np.datetime64("2000")).all() else None
