"""BioMassters: above-ground biomass of Finnish forests in t/ha, from GEO-Bench-2."""

from datetime import date
from pathlib import Path

from terraflow.data.layer import evenly
from terraflow.datasets.chips import RADAR, TEN_BANDS, Chip, Entry, Stack, without
from terraflow.datasets.tortilla import Item, tortilla_entries

MONTHS = (
    "September",
    "October",
    "November",
    "December",
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
)
# GEO-Bench-2 measures the RMSE in these units, and its leaderboard shows 1 - RMSE x that factor.
TARGET_UNIT, LEADERBOARD_FACTOR = 289.89, 0.2537951171398163


def entries(root: Path, dates: int) -> list[Entry]:
    """The files name only a month. Ascending radar is put on its 10th, optical on the 15th, descending on the 20th."""

    def read(items: dict[str, Item]) -> Chip:
        named = {name.partition("_")[2]: item for name, item in items.items()}
        stacks = []
        for index in evenly(len(MONTHS), dates):
            years, month = divmod(index + 8, 12)
            first = date(2019 + years, month + 1, 1)
            if radar := named.get(f"S1_{MONTHS[index]}"):
                orbits = without(radar.array(), -9999)
                stacks.append(
                    Stack(
                        "S1GRD",
                        orbits.reshape(2, 2, *orbits.shape[1:]),
                        [first.replace(day=10), first.replace(day=20)],
                        RADAR,
                    )
                )
            if optical := named.get(f"S2_{MONTHS[index]}"):
                stacks.append(Stack("S2L2A", optical.array()[None, :10], [first.replace(day=15)], TEN_BANDS))
        return Chip(stacks, named["AGBM"].array()[0])

    return tortilla_entries(root, "biomassters", read)
