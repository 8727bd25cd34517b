"""Arguments that several verbs take."""

from collections.abc import Iterable
from datetime import date, datetime
from os import PathLike
from pathlib import Path

from terraflow.errors import UserError
from terraflow.settings import AnyPath

Paths = AnyPath | Iterable[AnyPath]
Day = date | str | None


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def scene_folders(data: Paths) -> list[Path]:
    """The folders, each once and in an order that does not depend on the order given."""
    folders = {folder.resolve(): folder for folder in as_paths(data)}
    if not folders:
        raise UserError("No scene was given. Give at least one folder of GeoTIFFs.")
    for folder in folders.values():
        if not folder.is_dir():
            cause = "is a file" if folder.exists() else "does not exist"
            raise UserError(f"{folder} {cause}. Give scenes: folders of GeoTIFFs, one for each area.")
    return [folders[key] for key in sorted(folders)]


def as_date(day: Day, option: str) -> date | None:
    try:
        return None if day is None else datetime.fromisoformat(str(day)).date()
    except ValueError as error:
        raise UserError(f"{option} {day} is not a date. Write it as YYYY-MM-DD.") from error
