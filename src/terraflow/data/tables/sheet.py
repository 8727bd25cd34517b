"""CSV files as text cells, indexed by their line."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd

from terraflow.errors import UserError, listing, unreadable

DELIMITERS = ",;\t|"
LINES_SEARCHED = 50


def read_sheet(path: Path, expected: Collection[str]) -> pd.DataFrame:
    """The header is the first row that has one of the `expected` names, in any case. What is above it is a title."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter, rows, header = _find_header(list(islice(file, LINES_SEARCHED)), expected)
        names = [name.strip() for name in rows[header]]
        frame = pd.read_csv(
            path, sep=delimiter, header=None, names=range(max(map(len, rows[header:]))), skiprows=header + 1, dtype=str,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True, index_col=False, encoding="utf-8-sig",
            on_bad_lines="error",
        )  # fmt: skip
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise UserError(f"{path} is not a table: {str(error).split(': ')[-1].strip()}. Correct that row.") from error
    except (OSError, ValueError) as error:
        raise unreadable(path, "a table") from error
    frame.index += header + 2
    if (excess := (frame.iloc[:, len(names) :] != "").any(axis=1)).any():
        raise UserError(
            f"{path}, row {excess.idxmax()} has more cells than the header. Quote cells that hold {delimiter!r}."
        )
    frame = frame.iloc[:, : len(names)].set_axis(names, axis=1).loc[:, [bool(name) for name in names]]
    # Files that were joined repeat their header.
    frame = frame[(frame != "").any(axis=1) & ~(frame == list(frame.columns)).all(axis=1)]
    frame.attrs["delimiter"] = delimiter
    refuse_repeated_columns(frame.columns, path)
    return frame


def read_list(path: Path) -> pd.Series:
    """The one thing on each line that could be a date, under a header or not."""
    try:
        lines = pd.Series(path.read_text(encoding="utf-8-sig").splitlines(), dtype=str)
    except (OSError, ValueError) as error:
        raise unreadable(path, "UTF-8 text") from error
    lines.index += 1
    cells = lines.map(lambda line: max(re.split(r"[,;\t]", line), key=lambda cell: len(re.findall(r"\d", cell))))
    return cells[cells.str.contains(r"\d")].str.strip(' "')


def refuse_repeated_columns(names: Collection[object], where: object) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{where} has several columns named {listing(repeated)}. Rename or remove them.")


def _find_header(lines: list[str], expected: Collection[str]) -> tuple[str, list[list[str]], int]:
    wanted = {name.casefold() for name in expected}
    tables = {each: list(csv.reader(lines, delimiter=each, skipinitialspace=True)) for each in DELIMITERS}

    def merit(delimiter: str, number: int) -> tuple[bool, int, int]:
        cells = [cell.strip().casefold() for cell in tables[delimiter][number] if cell.strip()]
        named = len(cells) > 1 and not wanted.isdisjoint(cells)
        return named, len(wanted.intersection(cells)) if named else len(cells), -number

    candidates = [(delimiter, number) for delimiter, rows in tables.items() for number in range(len(rows))]
    delimiter, header = max(candidates, key=lambda candidate: merit(*candidate))
    return delimiter, tables[delimiter], header
