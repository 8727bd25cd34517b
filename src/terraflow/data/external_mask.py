"""A mask of ground that is known to bear no crop, for all years or for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.formats import PARQUET, VECTORS
from terraflow.data.labels.base import Labels
from terraflow.data.labels.opening import label_files, with_years
from terraflow.data.labels.raster import RasterLabels, from_file
from terraflow.data.places import Places, count, meets, values_at
from terraflow.data.years import years_in
from terraflow.errors import UserError, listing
from terraflow.progress import note


class ExternalMask:
    def __init__(self, source: Path, codes: Sequence[int] | None) -> None:
        """`codes` are the values of a raster that mean masked. Without them it holds 1 for that, and 0."""
        self.path, self._codes = source, codes
        paths = [source] if source.is_file() else label_files(source)
        self._files = with_years([each for path in paths for each in _open(path)])
        if named := {year for file in self._files if not file.year for year in years_in(file.path)}:
            note(f"The mask {source} is used for every year, although it is named for {listing(sorted(named))}.")

    def require_overlap(self, places: Places, name: object) -> None:
        if not any(meets(places, file.grid, file.path) for file in self._files):
            raise UserError(f"The mask {self.path} does not overlap {name}. Check its CRS.")

    def covers(self, year: int | None) -> bool:
        return any(file.year in (None, year) for file in self._files)

    def read(self, places: Places, year: int | None) -> np.ndarray:
        """True for each place that is masked."""
        if not self.covers(year):
            years = listing(sorted({file.year or 0 for file in self._files}))
            raise UserError(
                f"{self.path} has masks for {years}, and none for {year or 'a map without a year'}. Add one."
            )
        masked = np.zeros(count(places), bool)
        for file in (file for file in self._files if file.year in (None, year)):
            is_raster = isinstance(file, RasterLabels)
            if not is_raster and not isinstance(places, GeoBox):
                raise UserError(f"{file.path} can't mask a table. Give a raster, or give the table a column `mask`.")
            values = values_at(places, file.read, file.grid, file.path)
            if isinstance(file, RasterLabels) and file.raster.nodata == 0:
                # Tools put the nodata tag on 0, which may be one of the codes.
                values = np.nan_to_num(values)
            masked |= is_masked(values, self._codes if is_raster else None, file.path)
        return masked

    def version(self, year: int | None) -> object:
        return self._codes, [file.version() for file in self._files if file.year in (None, year)]


def is_masked(values: np.ndarray, codes: Sequence[int] | None, where: object) -> np.ndarray:
    if codes is None and (strange := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
        raise UserError(
            f"The mask {where} holds the value {values[strange][0]:g}, and a mask holds 1 where there is no crop and 0 "
            "elsewhere. List the codes that are masked in the config:  mask: {codes: [...]}"
        )
    return np.isin(values, (1,) if codes is None else codes)


def _open(path: Path) -> Sequence[Labels]:
    if path.suffix.lower() not in (*VECTORS, *PARQUET):
        return [from_file(path)]
    from terraflow.data.labels.vector import by_year
    from terraflow.data.shapes import read_shapes

    frame = read_shapes(path)
    return by_year(frame, np.ones(len(frame)), {}, path)
