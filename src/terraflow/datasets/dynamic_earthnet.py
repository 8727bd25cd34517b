"""DynamicEarthNet: land cover from a month of daily Planet images, from GEO-Bench-2."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from terraflow.data.layer import evenly
from terraflow.datasets.chips import Chip, Entry, Stack
from terraflow.datasets.tortilla import Item, tortilla_entries

WEEKLY = (0, 4, 9, 14, 19, 24)
# Inferred from the values, which do not fit the order that GEO-Bench-2's package states.
SENTINEL_BANDS = ("B02", "B03", "B04", "B08", "B05", "B06", "B07", "B8A", "B11", "B12", "B01", "B09")


def entries(root: Path, dates: int) -> list[Entry]:
    def read(items: dict[str, Item]) -> Chip:
        days = sum(name.startswith("planet_") for name in items)
        chosen = [
            items[f"planet_{day}"] for day in (WEEKLY if dates == len(WEEKLY) else evenly(days, dates)) if day < days
        ]
        times = [datetime.fromtimestamp(item.row["stac:time_start"], UTC).date() for item in chosen]
        stacks = [Stack("planet", np.stack([item.array() for item in chosen]), times, ("blue", "green", "red", "nir"))]
        if "s2" in items:
            stacks.append(Stack("S2L2A", items["s2"].array()[None], None, SENTINEL_BANDS))
        return Chip(stacks, items["label"].array()[0])

    return tortilla_entries(root, "dynamic_earthnet", read)
