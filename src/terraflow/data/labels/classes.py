"""Classes from a column of numbers or text."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from terraflow.data.labels.base import Legend
from terraflow.data.limits import require_within_limit
from terraflow.data.tables.cells import BLANKS, as_names, as_numbers
from terraflow.data.tables.columns import ROLES, find_column
from terraflow.data.years import YEARS
from terraflow.errors import UserError, listing
from terraflow.settings import Settings

USUAL_COLUMNS = ("label", "labels", "class", "classes")
# "None" may well be a class.
NO_CLASS = [blank for blank in BLANKS if blank != "none"]


def label_column(columns: Collection[str], given: str | None, where: object) -> str:
    """The one that is named, or called a label, or the only one that could be."""
    found = find_column(columns, [given] if given else USUAL_COLUMNS)
    others = [name for name in columns if not find_column([name], (*ROLES["id"], "fid", "index", "year"))]
    if not found and (given or len(others) != 1):
        raise UserError(
            f"{where} has {f'no column {given}; it has ' * bool(given)}the columns {listing(columns, 30)}. "
            "Name the one with the classes:  --label-column NAME"
        )
    return found or others[0]


def label_values(
    frame: pd.DataFrame, column: str, settings: Settings, measures: bool, where: object
) -> tuple[np.ndarray, Legend]:
    """Class codes, or else what the column `measures`."""
    if measures:
        return as_numbers(frame, [column], where, settings.table.decimal)[column].astype(np.float64), {}
    return class_codes(frame[column], settings.labels.unlabelled, where)


def years_of(frame: pd.DataFrame, where: object) -> np.ndarray:
    """0 for every row if there is no column of years."""
    if not (column := find_column(frame.columns, ROLES["year"])):
        return np.zeros(len(frame), np.int64)
    years = as_numbers(frame, [column], where, None)[column]
    if (wrong := ~np.isin(years, YEARS)).any():
        raise UserError(
            f"{where}, row {frame.index[wrong][0]}: {frame[column][wrong].iloc[0]!r} is not a year. Write it as YYYY."
        )
    return years.astype(np.int64)


def class_codes(cells: pd.Series, unlabelled: Sequence[str], where: object) -> tuple[np.ndarray, Legend]:
    """A float for each cell, NaN if it has no class. Text that differs only in case or padding is one class."""
    positions, distinct = pd.factorize(cells)
    classes = as_names(pd.Series(distinct))
    blanks = [*NO_CLASS, *(name.lower() for name in unlabelled)]
    classes = as_names(classes.mask(classes.astype("string").str.lower().isin(blanks)))
    legend: Legend = {}
    if classes.dtype.kind != "i":
        if cells.dtype.kind == "f":
            raise UserError(f"{where}: {cells.name} holds fractions. Choose a column of classes, or --task regress.")
        uses = pd.Series(np.bincount(positions[positions >= 0], minlength=len(classes))).groupby(classes).sum()
        spellings = {name.casefold(): name for name in uses.sort_values(kind="stable").index}
        legend = dict(enumerate((spellings[key] for key in sorted(spellings)), start=1))
        classes = classes.str.casefold().map({name.casefold(): code for code, name in legend.items()})
    require_within_limit(classes.nunique(), "classes", f"The column {cells.name} of {where}")
    return np.append(classes.to_numpy(np.float64, na_value=np.nan), np.nan)[positions], legend
