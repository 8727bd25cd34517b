"""Classes from a column of numbers or text."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from terraflow.data.labels.base import Legend
from terraflow.data.limits import require_within_limit
from terraflow.data.tables.cells import BLANKS, as_names
from terraflow.data.tables.columns import ROLES, find_column
from terraflow.errors import UserError, listing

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


def class_codes(cells: pd.Series, unlabelled: Sequence[str], where: object) -> tuple[np.ndarray, Legend]:
    """A float for each cell, NaN if it has no class. Text that differs only in case or padding is one class."""
    positions, distinct = pd.factorize(cells)
    classes = as_names(pd.Series(distinct))
    blanks = [*NO_CLASS, *(name.lower() for name in unlabelled)]
    classes = as_names(classes.mask(classes.astype("string").str.lower().isin(blanks)))
    legend: Legend = {}
    if classes.dtype.kind != "i":
        if cells.dtype.kind == "f":
            raise UserError(f"{where}: {cells.name} holds fractions, and class codes are whole. Choose another column.")
        uses = pd.Series(np.bincount(positions[positions >= 0], minlength=len(classes))).groupby(classes).sum()
        spellings = {name.casefold(): name for name in uses.sort_values(kind="stable").index}
        legend = dict(enumerate((spellings[key] for key in sorted(spellings)), start=1))
        classes = classes.str.casefold().map({name.casefold(): code for code, name in legend.items()})
    require_within_limit(classes.nunique(), "classes", f"The column {cells.name} of {where}")
    return np.append(classes.to_numpy(np.float64, na_value=np.nan), np.nan)[positions], legend
