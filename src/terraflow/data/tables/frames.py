"""A table's rows as they are stored, in parts that fit in memory."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from terraflow.data.formats import PARQUET, SHEETS
from terraflow.data.tables.columns import ROLES, find_column, has_date
from terraflow.data.tables.sheet import read_sheet, refuse_repeated_columns
from terraflow.errors import UserError, unreadable

CELLS_PER_PART = 2**23


@dataclass(frozen=True)
class Frames:
    path: Path
    names: list[str]
    length: int
    read: Callable[[list[str]], Iterator[pd.DataFrame]]  # of these columns


def open_frames(source: Path | pd.DataFrame, expected: Collection[str] = ()) -> Frames:
    """`expected` are names that the header may have, beside the usual ones."""
    if not isinstance(source, Path):
        named = [name for name in source.index.names if name and name not in source.columns]
        return _in_memory(source.reset_index(named) if named else source, Path("the DataFrame"))
    if source.suffix.lower() in SHEETS:
        return _in_memory(
            read_sheet(source, [*expected, *(name for names in ROLES.values() for name in names)]), source
        )
    if source.suffix.lower() not in PARQUET:
        raise UserError(f"{source} is not a table that terraflow reads. Save it as 'CSV UTF-8' or Parquet.")
    try:
        file = pq.ParquetFile(source, pre_buffer=False)
    except (OSError, pa.ArrowException) as error:
        raise unreadable(source, "Parquet") from error
    names = file.schema_arrow.names
    if b"geo" in (file.schema_arrow.metadata or {}) and not find_column(names, ROLES["lon"]):
        from terraflow.data.shapes import read_shapes

        return _in_memory(read_shapes(source), source)
    if find_column(names, ("band", "variable")):
        return _in_memory(file.read().to_pandas(ignore_metadata=True), source)

    def read(columns: list[str]) -> Iterator[pd.DataFrame]:
        start = 1
        try:
            for batch in file.iter_batches(CELLS_PER_PART // len(columns), columns=columns):
                yield batch.to_pandas(ignore_metadata=True).set_axis(range(start, start := start + len(batch)))
        except (OSError, pa.ArrowException) as error:
            raise unreadable(source, "Parquet") from error
        pa.default_memory_pool().release_unused()

    return Frames(source, names, file.metadata.num_rows, read)


def _in_memory(frame: pd.DataFrame, path: Path) -> Frames:
    frame = frame.rename(columns=str)
    refuse_repeated_columns(frame.columns, path)
    if getattr(frame, "crs", None) and not find_column(frame.columns, ROLES["lon"]):
        points = frame.geometry.representative_point().to_crs(4326)
        frame = pd.DataFrame(frame.drop(columns=frame.geometry.name)).assign(lon=points.x, lat=points.y)
    if not frame.index.is_unique:
        frame = frame.reset_index(drop=True)
    frame = _with_a_row_per_sample(frame, path)
    return Frames(path, list(frame.columns), len(frame), lambda columns: iter([frame[columns]]))


def _with_a_row_per_sample(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Where dates are columns and a row is one band of a sample, the bands become columns too."""
    band, dates = find_column(frame.columns, ("band", "variable")), [name for name in frame.columns if has_date(name)]
    keys = [name for role in ("id", "year") if (name := find_column(frame.columns, ROLES[role]))]
    if not (band and dates and keys):
        return frame
    frame = frame.drop_duplicates()
    if (repeated := frame.duplicated([*keys, band])).any():
        raise UserError(f"{path}, row {repeated.idxmax()} repeats a sample's band with other values. Remove one.")
    wide = frame.pivot(index=keys, columns=band, values=dates)
    wide = wide.set_axis([f"{name} {day}" for day, name in wide.columns], axis=1)
    wide = frame.drop(columns=[band, *dates]).drop_duplicates().join(wide, on=keys)
    wide.attrs = frame.attrs
    return wide
