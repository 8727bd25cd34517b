"""What each column of a table holds."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from terraflow.data.limits import require_within_limit
from terraflow.data.sensors import (
    CLOUD_MASKS,
    SENSORS,
    band_name,
    in_band_order,
    kind_of,
    modality_name,
    sensor_and_band,
    sensor_with,
    usual_bands,
)
from terraflow.data.tables.cells import as_times
from terraflow.errors import UserError, listing
from terraflow.stated import TableLayout

# Each role's usual names, the best first.
ROLES = {
    "id": ("id", "sample_id", "point_id", "parcel_id", "field_id"),
    "date": ("date", "time", "timestamp", "datetime"),
    "year": ("year",),
    "lon": ("lon", "longitude", "lng", "long"),
    "lat": ("lat", "latitude"),
    "parcel": ("parcel", "parcel_id", "field_id"),
    "mask": ("mask", "masked"),
}
NAMELESS = "value"
UNKNOWN = "not named as modality.band, so it may be the answer in disguise; to use it, rename it under `table: columns`"

_DATE = re.compile(
    r"X?(?<!\d)((?:19|20)\d\d([-_./]?)\d\d\2\d\d(?:[T ]\d\d:?\d\d:?\d\d)?"
    r"|\d\d?([-./])(?:\d\d?|[A-Za-z]{3})\3\d\d(?:\d\d)?)(?!\d)"
)


@dataclass(frozen=True)
class Value:
    modality: str
    band: str
    time: datetime | None  # in a table with a column per date


@dataclass(frozen=True)
class Columns:
    roles: dict[str, str]  # the column of each of ROLES, and of the label
    values: dict[str, Value]
    left_out: dict[str, str]

    @property
    def bands(self) -> dict[str, tuple[str, ...]]:
        modalities = sorted({value.modality for value in self.values.values()})
        return {
            name: in_band_order(name, {value.band for value in self.values.values() if value.modality == name})
            for name in modalities
        }


def find_column(names: Collection[object], wanted: Sequence[str]) -> str | None:
    """The first of the wanted names that is there, in any case."""
    folded = {str(name).strip().casefold(): str(name) for name in names}
    return next(
        (name if name in names else folded[name.casefold()] for name in wanted if name.casefold() in folded), None
    )


def has_date(name: str) -> bool:
    return bool(_DATE.search(name))


def read_columns(
    names: Sequence[str], layout: TableLayout, label: str | None, expected: Collection[str], where: object
) -> Columns:
    """`expected` are the modalities that the user or the model has named."""
    renamed = _renamed(names, layout.columns, where)
    roles: dict[str, str] = {}
    for role, usual in ({"label": (label or "label",)} | ROLES).items():
        stated = [name for name in names if renamed[name] != name and renamed[name].casefold() == usual[0].casefold()]
        if column := next(iter(stated), None) or find_column(
            [name for name in names if name not in roles.values()], usual
        ):
            roles[role] = column
    others = {name: renamed[name] for name in names if name not in roles.values()}
    texts = {name: _DATE.sub("", text).strip(" -_./@()") for name, text in others.items()}
    guesses = sensor_with(texts.values(), expected)
    dates = {name: match[1] for name, text in others.items() if (match := _DATE.search(text))}
    undated = (_place(texts[name], guesses, expected, dated=False) for name in texts if name not in dates)
    if "date" in roles and any(place and kind_of(place[0]) != "terrain" for place in undated):
        # The table is long, and a date in a header is a mere part of a name.
        texts, dates = texts | dict.fromkeys(dates, ""), {}
    elif dates:
        # Beside a column per date, this is the date of the visit or of the label.
        roles.pop("date", None)
    times = as_times(pd.Series(dates, dtype=str), f"The header of {where}", layout.date_format)
    for role in ("id", "date")[: 1 if dates else 2]:
        if role not in roles:
            raise UserError(
                f"{where} has no column `{role}`; it has {listing(names)}.\n"
                f"Say in the config which it is:  table: {{columns: {{its name: {role}}}}}"
            )

    values, left_out = {}, {}
    for name, text in texts.items():
        if place := _place(text, guesses, expected, dated=name in dates):
            values[name] = Value(*place, times[name].to_pydatetime() if name in dates else None)
        else:
            left_out[name] = UNKNOWN
    _refuse_twins(values, where)
    require_within_limit(len({(value.modality, value.band) for value in values.values()}), "bands", where)
    return Columns(roles, values, left_out)


def _renamed(names: Sequence[str], mapping: Mapping[str, str], where: object) -> dict[str, str]:
    """A `*` in a name stands for any text, which the new name can use too."""
    renamed = {name: name.strip() for name in names}
    for old, new in reversed(list(mapping.items())):
        pattern = re.compile(re.escape(old).replace(r"\*", "(.*)"), re.IGNORECASE)
        matches = {name: match for name in names if (match := pattern.fullmatch(name.strip()))}
        if not matches:
            raise UserError(
                f"{where} has no column {old}; it has {listing(names)}. Correct `table: columns` in the config."
            )
        renamed |= {name: new.replace("*", "".join(match.groups()[:1])) for name, match in matches.items()}
    return renamed


def _place(text: str, guesses: Mapping[str, str], expected: Collection[str], dated: bool) -> tuple[str, str] | None:
    modality, dot, band = text.partition(".")
    modality = next((name for name in expected if name.casefold() == modality.casefold()), modality_name(modality))
    if "label" in text.casefold():
        return None
    if pair := sensor_and_band(text):
        return (pair[1], pair[1]) if pair[1] in CLOUD_MASKS else pair
    if dot and modality and band:
        return modality, band_name(modality, band)
    if modality in CLOUD_MASKS or (modality in SENSORS and len(usual_bands(modality)) == 1):
        return modality, modality
    if text in guesses:
        return guesses[text], band_name(guesses[text], text)
    return (modality or NAMELESS, "1 of 1") if dated or modality in expected else None


def _refuse_twins(values: Mapping[str, Value], where: object) -> None:
    seen: dict[Value, str] = {}
    for name, value in values.items():
        if (twin := seen.setdefault(value, name)) != name:
            raise UserError(
                f"{where}: the columns {twin} and {name} are both {value.modality}.{value.band}. Remove one."
            )
