"""The samples of a table: one for each id, or for each id and year."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from terraflow.data.external_mask import is_masked
from terraflow.data.season import Season, dekads
from terraflow.data.tables.cells import as_numbers
from terraflow.data.tables.rows import Rows
from terraflow.data.tables.table import Table
from terraflow.errors import UserError

NEVER = np.iinfo(np.int32).max
PARTS_BETWEEN_MERGES = 8


class Samples:
    """`frame` has a row for each, sorted: its keys, and `first` and `last`, the steps in which it was observed.

    Given a `season`, rows without a year get that of their date.
    """

    def __init__(self, table: Table, season: Season | None) -> None:
        self.table, self._season = table, None if "year" in table.roles else season
        self.keys = ["id", "year"] if season or "year" in table.roles else ["id"]
        parts: list[pd.DataFrame] = []
        for rows, keys in self._keyed():
            seen = np.any([~np.isnan(rows.values[name][0]) for name in table.bands.keys() - table.static], axis=0)
            steps = dekads(keys["date"].to_numpy())
            keys = keys.drop(columns="date").assign(
                first=np.where(seen, steps, NEVER).astype(np.int32), last=np.where(seen, steps, -1).astype(np.int32)
            )
            parts.append(self._merged(keys))
            if len(parts) == PARTS_BETWEEN_MERGES:
                parts = [self._merged(pd.concat(parts))]
        self.frame = self._merged(pd.concat(parts)).dropna(subset=self.keys).sort_values(self.keys, ignore_index=True)
        self.frame = self.frame.astype({"year": np.int64} if "year" in self.keys else {})
        self.places, self._ids = pd.factorize(self.frame["id"])
        self._index = pd.Index(self._numbered(self.frame))

    @property
    def observed(self) -> np.ndarray:
        return np.asarray(self.frame["last"] >= 0)

    def masked(self, codes: list[int] | None) -> np.ndarray | None:
        if "mask" not in self.frame:
            return None
        cells = self.frame[["mask"]].replace(
            {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
        )
        return is_masked(
            as_numbers(cells, ["mask"], self.table.path, None)["mask"], codes, f"column of {self.table.path}"
        )

    def __iter__(self) -> Iterator[tuple[Rows, np.ndarray]]:
        """The table's rows, each with its sample."""
        for rows, keys in self._keyed():
            if "year" in self.keys and keys["year"].hasnans:
                # Undated values belong to every year of their id.
                for year in self.frame["year"].unique():
                    samples = self._index.get_indexer(self._numbered(keys.assign(year=keys["year"].fillna(year))))
                    chosen = (samples >= 0) & (keys["year"].fillna(year) == year).to_numpy()
                    yield rows.take(chosen), samples[chosen]
            else:
                yield rows, self._index.get_indexer(self._numbered(keys))

    def _keyed(self) -> Iterator[tuple[Rows, pd.DataFrame]]:
        for rows in self.table:
            if not self._season:
                yield rows, rows.keys
                continue
            years = self._season.years_of(dekads(rows.keys["date"].to_numpy()))
            yield rows, rows.keys.assign(year=np.where(rows.keys["date"].isna(), np.nan, years))

    def _numbered(self, keys: pd.DataFrame) -> np.ndarray:
        years = keys["year"].to_numpy(np.int64) if "year" in self.keys else 0
        return np.asarray(self._ids.get_indexer(keys["id"]) * 10_000 + years)

    def _merged(self, keys: pd.DataFrame) -> pd.DataFrame:
        grouped = keys.groupby(self.keys, sort=False, dropna=False)
        for role in {"label", "mask"} & set(keys.columns):
            cells = (
                keys[role] if keys[role].dtype.kind in "biuf" else keys[role].astype("string").str.strip().str.lower()
            )
            codes = pd.Series(pd.factorize(cells.mask(cells.isin([""])))[0], dtype="float32").replace(-1, np.nan)
            bounds = codes.groupby(grouped.ngroup().to_numpy()).agg(["min", "max"])
            if (differs := (bounds["min"] < bounds["max"]).to_numpy()).any():
                key = grouped.size().index[differs.argmax()]
                hint = "" if "year" in self.keys else " If they are of different years, add a column `year`."
                raise UserError(
                    f"{self.table.path}: the rows of the sample {key} differ in their {role}. Correct them.{hint}"
                )
        how = {"first": "min", "last": "max", "lon": "min", "lat": "min"}
        blanks = {role: keys[role].mask(keys[role].isin([""])) for role in ("label", "mask", "parcel") if role in keys}
        grouped = keys.assign(**blanks).groupby(self.keys, sort=False, dropna=False)
        return grouped.agg({name: how.get(name, "first") for name in keys.columns.drop(self.keys)}).reset_index()
