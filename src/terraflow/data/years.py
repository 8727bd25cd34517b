"""Years in files' names."""

import re
from pathlib import Path

YEARS = range(1900, 2100)
_YEAR = re.compile(r"(?<!\d)((?:19|20)\d\d)(?!\d)")


def year_in(path: Path) -> int | None:
    """The last one, so that `2020-2021` is named for its harvest."""
    return int(found[-1]) if (found := _YEAR.findall(path.stem)) else None


def without_year(text: str) -> str:
    return _YEAR.sub("", text).strip(" ._-")


def yearly_path(path: Path, year: int) -> Path:
    return path.with_suffix(f".{year}{path.suffix}")


def yearly_paths(path: Path) -> dict[int, Path]:
    """The files `map.<year>.tif` that there are, for `map.tif`."""
    return {year: yearly_path(path, year) for year in YEARS if yearly_path(path, year).is_file()}
