"""A table's rows in one form: a row per sample and time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from terraflow.data.raster import with_nan
from terraflow.data.tables.cells import as_names, as_numbers, as_times
from terraflow.data.tables.columns import Columns
from terraflow.data.years import YEARS
from terraflow.errors import UserError
from terraflow.stated import TableLayout


@dataclass(frozen=True)
class Rows:
    keys: pd.DataFrame  # id and date, and perhaps year, lon, lat, label, mask and parcel; indexed by the row's number
    values: dict[str, np.ndarray]  # for each modality: band and row

    def take(self, chosen: np.ndarray | slice) -> "Rows":
        return Rows(self.keys.iloc[chosen], {name: values[:, chosen] for name, values in self.values.items()})

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        values = {name: np.concatenate([part.values[name] for part in parts], axis=1) for name in parts[0].values}
        return Rows(pd.concat([part.keys for part in parts]), values)


def long_rows(frame: pd.DataFrame, columns: Columns, layout: TableLayout, where: object) -> Iterator[Rows]:
    """Stored numbers. Values that have no date come in rows whose date is NaT."""
    roles = columns.roles
    measured = [roles[role] for role in ("year", "lon", "lat") if role in roles]
    numbers = as_numbers(frame, [*measured, *columns.values], where, layout.decimal)
    keys = pd.DataFrame({role: numbers[name] for role, name in roles.items() if name in measured}, frame.index)
    keys["id"] = as_names(frame[roles["id"]])
    for role in {"label", "mask", "parcel"} & roles.keys():
        keys[role] = frame[roles[role]]
    for role in {"id", "year"} & roles.keys():
        if (blank := keys[role].isna() | (~keys[role].isin(YEARS) if role == "year" else False)).any():
            raise UserError(f"{where}, row {blank.idxmax()} has no {role}. Fill it in, or remove the row.")

    by_time: dict[datetime | None, dict[tuple[str, str], np.ndarray]] = defaultdict(dict)
    for name, value in columns.values.items():
        by_time[value.time][value.modality, value.band] = numbers[name]
    blank_band, bands = np.full(len(frame), np.nan, np.float32), columns.bands
    for time, found in by_time.items():
        times = as_times(frame[roles["date"]], where, layout.date_format) if "date" in roles else pd.Timestamp(time)
        values = {
            modality: with_nan(np.stack([found.get((modality, band), blank_band) for band in names]))
            for modality, names in bands.items()
        }
        yield Rows(keys.assign(date=times).astype({"date": "datetime64[s]"}), values)


def day_hashes(keys: pd.DataFrame) -> np.ndarray:
    """The same number for the rows of one sample and day."""
    columns = keys[[role for role in ("id", "year") if role in keys]].assign(day=keys["date"].to_numpy("datetime64[D]"))
    return np.asarray(pd.util.hash_pandas_object(columns, index=False))


def merged_by_day(rows: Rows, where: object) -> Rows:
    """The first clear values of a day win. Different ones at the same time are refused."""
    rows = rows.take(np.lexsort((rows.keys["date"].to_numpy(), day_hashes(rows.keys))))
    _, firsts, days = np.unique(day_hashes(rows.keys), return_index=True, return_inverse=True)
    times, merged = rows.keys["date"].to_numpy().view(np.int64), {}
    for modality, values in rows.values.items():
        clear = np.flatnonzero(~np.isnan(values).all(axis=0))
        earlier, later = clear[:-1], clear[1:]
        differs = ~np.isclose(values[:, earlier], values[:, later], equal_nan=True).all(axis=0)
        if (clash := differs & (days[earlier] == days[later]) & (times[earlier] == times[later])).any():
            first, second = (rows.keys.index[each[clash][0]] for each in (earlier, later))
            raise UserError(
                f"{where}: rows {first} and {second} have the same id ({rows.keys['id'].iloc[later[clash][0]]}) and "
                f"date, and different values of {modality}. Remove one, or give them their times of day."
            )
        seen, winners = np.unique(days[clear], return_index=True)
        merged[modality] = np.full((len(values), len(firsts)), np.nan, np.float32)
        merged[modality][:, seen] = values[:, clear[winners]]
    return Rows(rows.keys.iloc[firsts], merged)
