"""A table of samples, in its sensors' units."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from terraflow.data.clouds import hidden_by
from terraflow.data.doubts import offset_doubt, value_doubt
from terraflow.data.limits import require_within_limit
from terraflow.data.look import Look, look_at
from terraflow.data.offset import INTRODUCED, OFFSET, corrected, evidence, judge, offset_in
from terraflow.data.sensors import CLOUD_MASKS, SENTINEL_2, kind_of, unit_of
from terraflow.data.sources.description import statements
from terraflow.data.sources.image import Selection
from terraflow.data.sources.survey import IGNORED, UNUSED
from terraflow.data.tables.columns import read_columns
from terraflow.data.tables.frames import open_frames
from terraflow.data.tables.rows import Rows, day_hashes, long_rows, merged_by_day
from terraflow.data.units import REFLECTANCE, Conversion, checked_conversion, declared_conversion, zero_is_a_gap
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.stated import Stated, TableLayout

ROWS_GLIMPSED = 100_000


class Table:
    def __init__(
        self, source: Path | pd.DataFrame, selection: Selection, layout: TableLayout, label: str | None = None
    ) -> None:
        self._frames = open_frames(source, layout.columns)
        self.path, self._layout, self._selection = self._frames.path, layout, selection
        self._stated = defaultdict(Stated, statements(selection.description))
        expected = [*(selection.modalities or ()), *self._stated]
        found = read_columns(self._frames.names, layout, label, expected, self.path)
        if absent := self._stated.keys() - found.bands.keys():
            raise UserError(
                f"The config's `data` describes {listing(sorted(absent))}, and {self.path} has no such column."
            )
        reasons = {name: self._objection(value.modality) for name, value in found.values.items()}
        self.left_out = found.left_out | {name: reason for name, reason in reasons.items() if reason}
        self._columns = replace(found, values={name: each for name, each in found.values.items() if not reasons[name]})
        self.roles, self.names = found.roles, self._frames.names
        self.bands = {name: bands for name, bands in self._columns.bands.items() if name not in CLOUD_MASKS}
        if not self.bands or not self._frames.length:
            raise UserError(
                f"{self.path} has no rows, or no column of {listing(selection.modalities or ['values'])}; it has "
                f"{listing(self._frames.names)}.\nName them as modality.band, in the table or in the config:  "
                "table: {columns: {red: S2L2A.B04}}"
            )
        self.kinds = {name: self._stated[name].kind or kind_of(name) for name in self.bands}
        self.doubts: list[str] = []
        self._scan()

    @property
    def remarks(self) -> dict[str, list[str]]:
        return {
            name: sorted({text for each in pair for text in each.remarks}) for name, pair in self._conversions.items()
        }

    def __iter__(self) -> Iterator[Rows]:
        """Each sample's day comes once, with NaN in all bands of a modality that did not see it clearly."""
        repeats = []
        for stored in self._stored():
            rows = self._converted(stored)
            if self._repeated.size:
                repeated = np.isin(day_hashes(rows.keys), self._repeated)
                repeats.append(rows.take(repeated))
                rows = rows.take(~repeated)
            yield rows
        if repeats:
            yield merged_by_day(Rows.joined(repeats), self.path)

    def _objection(self, modality: str) -> str | None:
        return IGNORED if self._stated[modality].ignore else None if self._selection.wants(modality) else UNUSED

    def _stored(self) -> Iterator[Rows]:
        start, end = (
            np.datetime64(day) for day in (self._selection.start or date.min, self._selection.end or date.max)
        )
        for frame in self._frames.read([*self.roles.values(), *self._columns.values]):
            self._types = {value.modality: frame[name].dtype for name, value in self._columns.values.items()}
            for rows in long_rows(frame, self._columns, self._layout, self.path):
                days = rows.keys["date"].to_numpy("datetime64[D]")
                outside = (days < start) | (days > end)
                if (blank := np.isnat(days)).any():
                    # A note under the table is no sample.
                    outside |= blank & np.all([np.isnan(values).all(axis=0) for values in rows.values.values()], axis=0)
                yield rows.take(~outside) if outside.any() else rows

    def _scan(self) -> None:
        """One pass, for the units, the repeated days and the modalities that have no dates."""
        hashes, glimpses, dated, undated, days = [], [], set(), dict[str, int](), set()
        for rows in self._stored():
            hashes.append(day_hashes(rows.keys))
            # Chosen by what they are, so that the order of the rows does not matter.
            glimpses.append(rows.take(hashes[-1] % (1 + self._frames.length // ROWS_GLIMPSED) == 0))
            has_date = rows.keys["date"].notna().to_numpy()
            seen = {name: ~np.isnan(values).all(axis=0) for name, values in rows.values.items()}
            dated |= {name for name in seen if seen[name][has_date].any()}
            undated |= {name: rows.keys.index[found][0] for name in seen if (found := seen[name] & ~has_date).any()}
            days.update(pd.unique(rows.keys["date"].to_numpy("datetime64[D]")[has_date]))
        require_within_limit(len(days), "dates", self.path)
        self.static = {name for name, kind in self.kinds.items() if kind == "terrain" or name not in dated}
        for name in undated.keys() & self.bands.keys() - self.static:
            raise UserError(f"{self.path}, row {undated[name]} has {name} and no date. Fill it in, or remove the row.")
        self.dates: list[date] = sorted(pd.Timestamp(day).date() for day in days)
        (ordered := np.concatenate(hashes)).sort()
        self._repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])

        glimpse = Rows.joined(glimpses)
        later = _is_later(glimpse)
        self._conversions = {name: self._calibrated(name, glimpse, later) for name in self.bands}
        self.glimpse = self._converted(glimpse)
        self.looks: dict[str, Look] = {
            name: look_at(self.glimpse.values[name], bands) for name, bands in self.bands.items()
        }

    def _calibrated(self, modality: str, glimpse: Rows, later: np.ndarray) -> Sequence[Conversion]:
        """One conversion for the rows before Sentinel-2's offset came, and one for those after."""
        stated, bands, where = self._stated[modality], self.bands[modality], f"{modality} in {self.path}"
        stored = self._clear(glimpse, modality)
        whole = self._types[modality].kind in "iu" or not np.nan_to_num(stored % 1).any()
        dtype = self._types[modality].name if self._types[modality].kind in "iu" else "int64" if whole else "float32"
        declared = declared_conversion(modality, stated, dtype, (1,) * len(bands), (0,) * len(bands))
        conversion = checked_conversion(declared, stored, dtype, modality, stated, where)
        values = conversion.apply(stored)
        brightest = np.fmax.reduce(values)
        if unit_of(modality) == REFLECTANCE and max(np.mean(brightest < 2), np.mean(brightest > 100_000)) > 0.01:
            raise UserError(f"{where} is in 0-1 in some rows and in 0-10,000 in others. Bring them to one scale.")
        if doubt := value_doubt(modality, [look_at(values, bands)], conversion, stated, where):
            self.doubts.append(doubt)
        if modality not in SENTINEL_2:
            return conversion, conversion
        removed = offset_in(conversion)
        shown = [evidence(look_at(values[:, era], bands), OFFSET * removed) for era in (~later, later)]
        verdicts = judge([(date.min, removed, shown[0]), (date.max, removed, shown[1])], stated.offset is not None)
        if None in verdicts:
            self.doubts.append(offset_doubt(modality, where, conversion))
        return [
            corrected(conversion, bool(verdict)) if era.any() else conversion
            for verdict, era in zip(verdicts, (~later, later), strict=True)
        ]

    def _clear(self, rows: Rows, modality: str) -> np.ndarray:
        stored = rows.values[modality]
        hidden = ~stored.any(axis=0) if zero_is_a_gap(modality) else np.zeros(stored.shape[1], bool)
        for mask in rows.values.keys() & set(CLOUD_MASKS) if self.kinds[modality] == "optical" else ():
            hidden |= hidden_by(mask, rows.values[mask][0], self._stated[mask].cloudy, self.path)
        return np.where(hidden, np.nan, stored) if hidden.any() else stored

    def _converted(self, rows: Rows) -> Rows:
        values = {}
        for modality, (before, after) in self._conversions.items():
            stored = self._clear(rows, modality)
            values[modality] = after.apply(stored)
            if before != after:
                values[modality] = np.where(_is_later(rows), values[modality], before.apply(stored))
            values[modality][:, np.isnan(values[modality]).any(axis=0)] = np.nan
        return Rows(rows.keys, values)


def open_table(
    source: Path | pd.DataFrame, selection: Selection, layout: TableLayout, label: str | None = None
) -> Table:
    """A table to work on. The user hears of what is converted, and of the columns that are left out."""
    table = Table(source, selection, layout, label)
    if table.doubts:
        raise UserError(table.doubts[0])
    if not table.bands.keys() - table.static:
        raise UserError(f"{table.path} has no dated values to use. Check the period, and the columns' names.")
    for reason in dict.fromkeys(table.left_out.values()):
        if reason != IGNORED:
            note(f"Left out {listing((name for name, why in table.left_out.items() if why == reason), 5)}: {reason}")
    for name, remarks in table.remarks.items():
        for remark in remarks:
            note(f"{name} of {table.path}: {remark}")
    return table


def _is_later(rows: Rows) -> np.ndarray:
    return np.asarray(~(rows.keys["date"].to_numpy() < np.datetime64(INTRODUCED)))
