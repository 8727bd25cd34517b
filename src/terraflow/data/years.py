"""Years in files' names."""

import re
from pathlib import Path

from terraflow.errors import UserError

YEARS = range(1900, 2100)
_YEAR = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[01]\d[0-3]\d)?(?!\d)")


def years_in(path: Path) -> set[int]:
    """In its name, alone or in a date, or else as its folder's whole name."""
    return set(map(int, _YEAR.findall(path.stem) or _YEAR.findall(path.parent.name) * (len(path.parent.name) == 4)))


def year_in(path: Path) -> int | None:
    """`2020-2021` is named for its harvest."""
    years = years_in(path)
    if years and max(years) - min(years) > 1:
        raise UserError(
            f"{path} has both {min(years)} and {max(years)} in its name. Leave only the year that it shows."
        )
    return max(years, default=None)


def without_year(text: str) -> str:
    return _YEAR.sub("", text).strip(" ._-")


def yearly_path(path: Path, year: int) -> Path:
    return path.with_suffix(f".{year}{path.suffix}")


def yearly_paths(path: Path) -> dict[int, Path]:
    """The files `map.<year>.tif` that there are, for `map.tif`."""
    return {year: yearly_path(path, year) for year in YEARS if yearly_path(path, year).is_file()}
