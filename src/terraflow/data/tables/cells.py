"""Numbers, dates and names from a table's cells. What could be read in two ways is refused."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from terraflow.errors import UserError

BLANKS = ("", "na", "n/a", "nan", "null", "none", "-", "--", "#n/a", "#div/0!", "#value!", "#num!", "inf", "-inf")
_SPACERS = " '\u00a0\u202f"
_NUMBERS = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, other in ((".", ","), (",", "."))
}
_TIME = r"(?:[T ]\s*(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?|T(\d\d)(\d\d)(\d\d))\s*([AP]M)?\s*(?:Z|UTC|[+-]\d\d:?\d\d)?$"
_PLAIN = ("%Y/%m/%d", "%Y%m%d", "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%Y/%b/%d", "%d/%b/%y", "%d%b%Y")
_RIVALS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")


def as_numbers(
    frame: pd.DataFrame, columns: Sequence[str], where: object, decimal: str | None
) -> dict[str, np.ndarray]:
    """The columns as floats. One that can't tell its own decimal mark takes the others'."""
    texts = {name: _stripped(frame[name]) for name in columns if frame[name].dtype.kind not in "biuf"}
    texts = {name: text.mask(text.str.lower().isin(BLANKS)).str.replace("\u2212", "-") for name, text in texts.items()}
    marks = {name: _possible_marks(text, where, decimal) for name, text in texts.items()}
    shown = {each for each in marks.values() if len(each) == 1}
    numbers = {}
    for name in columns:
        cells = frame[name]
        if name in texts:
            mark = marks[name] if len(marks[name]) == 1 else _settled_mark(texts[name], shown, frame, where)
            cells = texts[name].str.replace(rf"[^\d{mark}eE+-]", "", regex=True).str.replace(",", ".")
        numbers[name] = (
            cells.astype("float64").to_numpy(na_value=np.nan) if cells.dtype != "float32" else cells.to_numpy()
        )
    return numbers


def as_times(cells: pd.Series, where: object, date_format: str | None) -> pd.Series:
    """Times as they are written, without their zone. Empty cells give NaT."""
    if cells.dtype.kind == "M":
        return cells.dt.tz_localize(None).astype("datetime64[s]")
    codes, distinct = pd.factorize(cells)
    texts = _stripped(pd.Series(distinct, name=cells.name)).str.removesuffix(".0")
    if date_format:
        times = pd.to_datetime(texts, format=date_format, errors="coerce", exact=False)
    else:
        days = texts.str.replace(_TIME, "", regex=True, flags=re.I)
        times = _days(days, where) + _clock(texts.str.extract(_TIME, flags=re.I))
    if (wrong := times.isna() & texts.notna()).any():
        row = cells.index[np.isin(codes, np.flatnonzero(wrong))][0]
        raise UserError(
            f"{where}, row {row}: {texts[wrong].iloc[0]!r} is not a date. Write dates as YYYY-MM-DD, "
            "or give their form in the config:  table: {date_format: '%d/%m/%Y'}"
        )
    return pd.Series(np.append(times.to_numpy("datetime64[s]"), np.datetime64("NaT", "s"))[codes], cells.index)


def as_names(cells: pd.Series) -> pd.Series:
    """Whole numbers if every cell is one, and otherwise text. `007` is text."""
    if cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and not (cells % 1).fillna(0).any()):
        return cells.astype("Int64")
    texts = _stripped(cells)
    if texts.dropna().str.fullmatch(r"(0|-?[1-9]\d{0,17})([.,]0{1,2})?").all():
        return texts.str.replace(r"[.,]0+$", "", regex=True).astype("Int64")
    return texts


def _stripped(cells: pd.Series) -> pd.Series:
    texts = cells.astype("string").str.strip(" \t\r\n\u00a0\u200b\0")
    return texts.mask(texts == "")


def _possible_marks(text: pd.Series, where: object, decimal: str | None) -> str:
    misfits = {mark: ~text.str.fullmatch(_NUMBERS[mark]).fillna(True) for mark in decimal or ".,"}
    if marks := "".join(mark for mark, wrong in misfits.items() if not wrong.any()):
        return marks
    wrong = text[min(misfits.values(), key=lambda each: int(each.sum()))]
    raise UserError(
        f"{where}, row {wrong.index[0]}: {wrong.iloc[0]!r} in the column {text.name} is not a number like the others. "
        "Correct it, or leave the cell empty."
    )


def _settled_mark(text: pd.Series, shown: set[str], frame: pd.DataFrame, where: object) -> str:
    marked = text[text.str.contains("[.,]").fillna(False)]
    if len(shown) == 1:
        return min(shown)
    if marked.empty or (frame.attrs.get("delimiter", ",") == "," and not marked.str.contains(",").any()):
        return "."
    raise UserError(
        f"{where}, row {marked.index[0]}: {marked.iloc[0]!r} in the column {text.name} may have decimals or thousands. "
        "State the decimal mark in the config:  table: {decimal: ','}  or  table: {decimal: '.'}"
    )


def _days(texts: pd.Series, where: object) -> pd.Series:
    plain = texts.str.replace(
        r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*\W+|(?<=\d)(st|nd|rd|th)\b", "", regex=True, flags=re.I
    )
    plain = plain.str.replace(r"[\s,./_-]+", "/", regex=True).str.strip("/").mask(plain.str.fullmatch(r"\d{1,7}"))
    days = pd.Series(pd.NaT, texts.index, "datetime64[s]")
    for form in _PLAIN:
        days = days.fillna(pd.to_datetime(plain[days.isna()], format=form, errors="coerce"))
    rest = plain[days.isna() & plain.str.fullmatch(r"\d\d?/\d\d?/\d+").fillna(False)]
    readings = [pd.to_datetime(rest, format=form, errors="coerce") for form in _RIVALS]
    # If no reading fits all, the best one leaves the odd cell to be named.
    fewest = min(reading.isna().sum() for reading in readings)
    first, *others = (reading for reading in readings if reading.isna().sum() == fewest)
    for other in others if not fewest else ():
        if (differs := first != other).any():
            raise UserError(
                f"{where}: the date {texts[differs.idxmax()]!r} could be day-first or month-first "
                f"({first[differs].iloc[0]:%d %B %Y} or {other[differs].iloc[0]:%d %B %Y}). Write dates as YYYY-MM-DD, "
                "or give their form in the config:  table: {date_format: '%d/%m/%Y'}"
            )
    return days.fillna(first)


def _clock(parts: pd.DataFrame) -> pd.Series:
    hour, minute, second = (parts[each].fillna(parts[each + 3]).astype("float64").fillna(0) for each in range(3))
    noon = parts[6].str.upper()
    hour = hour.where(noon.isna(), hour % 12 + 12 * noon.isin(["PM"]))
    return pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s")
