"""Arguments that several verbs take."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from terraflow.data.archive import Archive, open_archive
from terraflow.data.external_mask import ExternalMask
from terraflow.data.formats import ARCHIVES, RASTER_FILES, YAML, is_cube, is_table, is_xarray
from terraflow.data.object_store import mirrored
from terraflow.data.sources.image import Selection
from terraflow.data.sources.listing import matching
from terraflow.data.stand_ins import home, is_remote
from terraflow.errors import UserError
from terraflow.schema import AnyPath, validated
from terraflow.settings import Settings

# A path, an xarray object, a dictionary of those by modality, or a DataFrame; or a list of any of them.
Data = AnyPath | Any | Iterable[AnyPath | Any]
Day = date | str | None


def as_list(data: Data) -> list[Any]:
    """Paths become Path, those on S3 their local counterparts, and objects stay as they are."""
    single = (
        isinstance(data, str | PathLike | Mapping)
        or is_xarray(data)
        or is_table(data)
        or hasattr(type(data), "geom_type")
    )
    items = data if isinstance(data, Iterable) and not single else [data]
    return [as_path(item) if isinstance(item, str | PathLike) else item for item in items]


def as_path(path: AnyPath) -> Path:
    return mirrored(Path(path)) if is_remote(Path(path)) else Path(path)


def as_model(model: AnyPath) -> Path:
    from terraflow.models.folder import model_folder

    return as_path(model_folder(model))


def origins_of(data: Data) -> list[Any]:
    """Paths come once each, in an order that does not depend on the order given. Objects follow in theirs."""
    items = [each for item in as_list(data) for each in _expanded(item)]
    if not items:
        raise UserError("No scene was given. Give at least one folder of rasters.")
    for item in items:
        _require_data(item)
    paths = {item.resolve(): item for item in items if isinstance(item, Path)}
    return [*(paths[key] for key in sorted(paths)), *(item for item in items if not isinstance(item, Path))]


def as_memory(memory: str | int | None, settings: Settings) -> int | None:
    return settings.memory if memory is None else validated(Settings, {"memory": memory}, "--memory").memory


def as_date(day: Day, option: str) -> date | None:
    try:
        return None if day is None else datetime.fromisoformat(str(day)).date()
    except ValueError as error:
        raise UserError(f"{option} {day} is not a date. Write it as YYYY-MM-DD.") from error


def before_event(selection: Selection, is_risk: bool, event_date: Day) -> Selection:
    if not is_risk and event_date is not None:
        raise UserError("--event-date is for risk maps (--task risk). To leave out later imagery, use --end.")
    day = as_date(event_date, "--event-date") or selection.description.event_date
    return replace(
        selection, before_event=is_risk, description=selection.description.model_copy(update={"event_date": day})
    )


def only_table(origins: list[Any]) -> Any:
    """The table, or None if they are scenes."""
    if not any(map(is_table, origins)):
        return None
    if len(origins) > 1:
        raise UserError("A table comes alone. Join the tables into one, and leave out any scenes.")
    return origins[0]


def as_history(history: AnyPath | Any) -> Archive | bool | None:
    """True for the model's own."""
    if history is None or (isinstance(history, str) and history in ("own", "none")):
        return None if history is None else history == "own"
    return open_archive(as_list(history)[0])


def as_mask(mask: AnyPath | None, codes: list[int] | None) -> ExternalMask | None:
    return None if mask is None else ExternalMask(as_path(mask), codes)


def refuse_options(subject: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            fix = "Use --model pixel" if subject == "an image model" else "Leave it out"
            raise UserError(f"`{name}` does not work with {subject}. {fix}.")


def _expanded(item: Any) -> list[Any]:
    """No shell can expand a pattern on S3."""
    is_pattern = isinstance(item, Path) and item.is_relative_to(home()) and "*" in item.name
    return [path for path in matching(item) if not path.name.startswith(".")] if is_pattern else [item]


def _require_data(item: object) -> None:
    if not isinstance(item, Path):
        cubes = item.values() if isinstance(item, dict) else [item]
        if not is_table(item) and not all(map(is_xarray, cubes)):
            raise UserError(f"Data can't be a {type(item).__name__}. Give paths, xarray objects or a DataFrame.")
    elif not item.exists():
        raise UserError(f"{item} does not exist. Give scenes, such as a folder of rasters for each area, or a table.")
    elif item.is_file() and not (
        is_cube(item) or is_table(item) or item.suffix.lower() in (*RASTER_FILES, *ARCHIVES, *YAML)
    ):
        raise UserError(f"{item} is a file, and neither imagery nor a table. Give a folder of rasters for each area.")
