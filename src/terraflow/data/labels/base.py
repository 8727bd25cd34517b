"""What all labels have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.colours import Colours
from terraflow.data.grid import covering, overlap
from terraflow.errors import UserError, listing

Legend = dict[int, str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels(ABC):
    path: Path
    grid: GeoBox  # covers them
    legend: Legend = field(default_factory=dict)  # of text classes, whose codes are ours
    colours: Colours = field(default_factory=dict)
    year: int | None = None

    @abstractmethod
    def read(self, grid: GeoBox) -> np.ndarray:
        """Class codes on `grid`, NaN where there is none."""

    @abstractmethod
    def version(self) -> object:
        """Something that changes when the labels do."""

    def remarks(self, grid: GeoBox) -> list[str]:
        """What the user should know of their use on `grid`."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class Joined(Labels):
    """Several files as one, so that no pixel counts twice."""

    parts: Sequence[Labels]
    recoded: Sequence[dict[int, int]]  # for each part with a legend: its codes in ours

    def read(self, grid: GeoBox) -> np.ndarray:
        merged = np.full(grid.shape.yx, np.nan)
        for part, table in zip(self.parts, self.recoded, strict=True):
            if not overlap(part.grid, grid):
                continue
            codes = part.read(grid)
            if table:
                old, new = np.array(sorted(table.items())).T
                codes = np.where(np.isin(codes, old), new[old.searchsorted(codes).clip(max=len(old) - 1)], np.nan)
            if (np.abs(merged - codes) > 0).any():
                raise UserError(f"{part.path} contradicts another label file where they overlap. Give one of them.")
            merged = np.fmax(merged, codes)
        return merged

    def version(self) -> object:
        return [part.version() for part in self.parts], self.recoded

    def remarks(self, grid: GeoBox) -> list[str]:
        return [remark for part in self.parts for remark in part.remarks(grid)]


def shared_legend(labels: Sequence[Labels], known: Legend | None = None) -> Legend:
    """One code for each text class, from 1 in the order of their names. The `known` ones keep theirs."""
    named, numbered = ([each for each in labels if bool(each.legend) == has] for has in (True, False))
    if named and numbered:
        raise UserError(
            f"{named[0].path} has text classes and {numbered[0].path} has numbers. Use one kind. The text classes are "
            f"{listing(sorted(named[0].legend.values(), key=str.isdigit))}."
        )
    legend = dict(known or {})
    seen = {name.casefold() for name in legend.values()}
    for name in sorted(
        {name for each in named for name in each.legend.values()}, key=lambda name: (name.casefold(), name)
    ):
        if name.casefold() not in seen:
            seen.add(name.casefold())
            legend[max(legend, default=0) + 1] = name
    return legend


def joined(parts: Sequence[Labels], legend: Legend) -> Labels:
    if len(parts) == 1 and parts[0].legend == legend:
        return parts[0]
    codes = {name.casefold(): code for code, name in legend.items()}
    recoded = [{code: codes[name.casefold()] for code, name in part.legend.items()} for part in parts]
    colours = {} if legend else parts[0].colours
    grid = covering([part.grid for part in parts])
    return Joined(
        path=parts[0].path, grid=grid, legend=legend, colours=colours, year=parts[0].year, parts=parts, recoded=recoded
    )
