"""Tables with an answer for each id, or each id and year: labels, and our own predictions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from terraflow.data.archive import Archive, Entries
from terraflow.data.formats import PARQUET
from terraflow.data.labels.classes import label_column, years_of
from terraflow.data.places import Places
from terraflow.data.tables.cells import as_names, as_numbers
from terraflow.data.tables.columns import ROLES, find_column
from terraflow.data.tables.frames import open_frames
from terraflow.errors import UserError, listing
from terraflow.staging import staged

OURS = ("id", "year", "prediction", "confidence")
# A spreadsheet takes text that begins so for a formula, unless an apostrophe comes first.
_FORMULA = r"[=+\-@\t\r]"


def read_answers(source: Path | pd.DataFrame, column: str | None = None) -> tuple[pd.DataFrame, Path]:
    """`id`, `year` if any, `answer` as it is written, and `confidence` if any: one row for each sample that has one."""
    frames = open_frames(source)
    names, path = frames.names, frames.path
    if not (key := find_column(names, ROLES["id"])):
        raise UserError(f"{path} has no column `id`; it has {listing(names)}. Name it so.")
    year, sure = find_column(names, ROLES["year"]), find_column(names, ["confidence"])
    answer = (not column and find_column(names, ["prediction"])) or label_column(names, column, path)
    parts = []
    for part in frames.read(list(dict.fromkeys(filter(None, (key, year, answer, sure))))):
        found = {"id": as_names(_unescaped(part[key])), "answer": _unescaped(part[answer])}
        found |= {"year": years_of(part, path)} if year else {}
        found |= {"confidence": as_numbers(part, [sure], path, None)[sure]} if sure else {}
        parts.append(pd.DataFrame(found).dropna(subset=["id", "answer"]).drop_duplicates())
        parts[-1].attrs = part.attrs
    frame = pd.concat(parts).drop_duplicates()
    if (repeated := frame.duplicated(keys_of(frame))).any():
        raise UserError(
            f"{path}, row {repeated.idxmax()} gives the id {frame['id'][repeated].iloc[0]} a second answer. Remove one."
        )
    return frame, path


def keys_of(frame: pd.DataFrame) -> list[str]:
    return [key for key in ("id", "year") if key in frame]


def positions_in(frame: pd.DataFrame, samples: pd.DataFrame, keys: Sequence[str]) -> np.ndarray:
    """Each sample's row in `frame`, or -1. Ids are compared as text unless both are numbers."""
    kinds = {} if frame["id"].dtype == samples["id"].dtype else {"id": "string"}
    index, wanted = (each[list(keys)].astype(kinds).set_index(list(keys)).index for each in (frame, samples))
    return np.asarray(index.get_indexer(wanted))


def require_room_for_answers(path: Path, telltale: str = "prediction") -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise UserError(f"--out {path} is no table. Give a name that ends in .csv or .parquet.")
    if path.exists() and path.stat().st_size:
        names = open_frames(path).names
        if telltale not in names or not all(
            name in OURS or name.startswith(("probability.", "feature.")) for name in names
        ):
            raise UserError(f"{path} is a table that terraflow did not write. Choose another --out, or remove it.")


def write_answers(frame: pd.DataFrame, path: Path) -> None:
    with staged(path.parent) as scratch:
        if path.suffix.lower() in PARQUET:
            frame.to_parquet(scratch / path.name, index=False)
            return
        texts = {
            name: cells.str.replace(f"^({_FORMULA})", r"'\1", regex=True)
            for name, cells in frame.items()
            if cells.dtype.kind not in "iuf"
        }
        frame.assign(**texts).to_csv(scratch / path.name, index=False)


def read_written(path: Path, has_classes: bool) -> pd.DataFrame:
    """Every column of a table of ours."""
    frames = open_frames(path)
    frame = pd.concat(frames.read(frames.names))
    names = {name: as_names(_unescaped(frame[name])) for name in ("id", "prediction")[: 1 + has_classes]}
    numbers = as_numbers(frame, [name for name in frames.names if name not in names], path, None)
    return pd.DataFrame(names | numbers)


class TableArchive(Archive):
    def __init__(self, source: Path | pd.DataFrame, is_ours: bool = False) -> None:
        frame, self.path = read_answers(source)
        if "year" not in frame:
            raise UserError(f"{self.path} has no column `year`, which history needs. Add it.")
        classes, names = pd.factorize(as_names(frame["answer"]).astype("string"))
        sure = frame.get("confidence", pd.Series(100, frame.index)).to_numpy(float)
        sure = np.nan_to_num(sure * (100 if np.all(~(sure > 1)) else 1), nan=100).clip(0, 100)
        self._by_year = dict(iter(frame.assign(answer=classes, confidence=sure).groupby("year")))
        self._names, self._is_ours, self.years = list(names), is_ours, sorted(self._by_year)

    def read(self, places: Places, year: int) -> list[Entries]:
        if isinstance(places, GeoBox):
            raise UserError(f"{self.path} is a table, and a scene's history is maps. Give --history a folder of them.")
        rows = positions_in(frame := self._by_year[year], places, ["id"])
        classes, confidence = (frame[name].to_numpy()[rows] for name in ("answer", "confidence"))
        return [Entries(self.path, self._names, np.where(rows < 0, -1, classes), confidence, self._is_ours)]

    def version(self, year: int) -> object:
        return year in self._by_year and int(pd.util.hash_pandas_object(self._by_year[year], index=False).sum())


def _unescaped(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "biuf":
        return cells
    texts = cells.astype("string").str.strip().str.replace(f"^'({_FORMULA})", r"\1", regex=True)
    return texts.mask(texts == "")
