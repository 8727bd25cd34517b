"""Labels as one band of class codes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.labels.base import Labels
from terraflow.data.raster import Raster
from terraflow.data.raster_file import LEGEND_TAG, YEAR_TAG, open_raster
from terraflow.data.units import USUAL_FILLS
from terraflow.errors import UserError, listing

if TYPE_CHECKING:
    from terraflow.data.cube import Variable


@dataclass(frozen=True, eq=False, kw_only=True)
class RasterLabels(Labels):
    raster: Raster
    unlabelled: Sequence[str] = ()
    measures: bool = False  # values, not classes

    def __post_init__(self) -> None:
        if len(self.raster.descriptions) > 1:
            raise UserError(
                f"{self.path} has {len(self.raster.descriptions)} bands. Labels are one band of class codes."
            )

    def read(self, grid: GeoBox) -> np.ndarray:
        codes: np.ndarray = self.raster.read(grid, codes=True)[0]
        if self.measures:
            return np.where(np.isin(codes, USUAL_FILLS), np.nan, codes * self.raster.scales[0] + self.raster.offsets[0])
        if (fractions := codes[np.floor(codes) < codes]).size:
            raise UserError(
                f"{self.path} holds {fractions[0]:g}, and class codes are whole numbers. "
                "If it was resampled, do that again with nearest neighbour."
            )
        named = [code for code, name in self.legend.items() if name in self.unlabelled]
        for code in (*named, *(int(text) for text in self.unlabelled if text.lstrip("-").isdigit())):
            codes[codes == code] = np.nan
        return codes

    def version(self) -> object:
        return self.raster.version(), self.unlabelled


def from_file(path: Path) -> RasterLabels:
    raster = open_raster(path)
    legend = {int(code): name for code, name in json.loads(raster.tags.get(LEGEND_TAG, "{}")).items()}
    return RasterLabels(
        path=path,
        grid=raster.grid,
        legend=legend,
        colours=raster.colours,
        year=int(raster.tags.get(YEAR_TAG, 0)) or None,
        raster=raster,
    )


def from_variables(variables: Sequence["Variable"], column: str | None, path: Path) -> RasterLabels:
    chosen = [each for each in variables if column is None or each.name.casefold() == column.casefold()]
    if len(chosen) != 1:
        names = listing(each.name for each in variables) or "none with x and y"
        raise UserError(f"{path} has the variables {names}. Name the one with the classes:  --label-column NAME")
    return RasterLabels(path=path, grid=chosen[0].grid, raster=chosen[0])
