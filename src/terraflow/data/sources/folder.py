"""Survey the files of a folder or an archive, or one file."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from terraflow.data.formats import RASTER_FILES, is_cube
from terraflow.data.raster_file import OUTPUT_TAG, RasterFile, open_raster, open_rasters
from terraflow.data.sensors import SENSORS
from terraflow.data.sources import survey as why
from terraflow.data.sources.image import Image, Name
from terraflow.data.sources.listing import list_files, matching
from terraflow.data.sources.naming import NAMELESS, names_labels, parse_name, timestamps
from terraflow.data.sources.products import product_names
from terraflow.data.sources.stacks import DATE_LISTS, dated_bands, split_stack
from terraflow.data.sources.survey import Survey
from terraflow.errors import UserError


@dataclass(frozen=True)
class _File:
    path: Path
    relative: Path
    name: Name
    series: Name  # its name if it turns out to hold its own dates
    spans_dates: bool


def add_files(survey: Survey, root: Path) -> None:
    paths = list_files(root)
    alone = paths == [root]
    folder = root if root.is_dir() and not alone else root.parent
    labels = {
        each.resolve()
        for path in survey.selection.labels
        for start in (Path(), folder)
        for each in matching(start / path)
    }
    mosaics = [open_raster(path) for path in labels if path.suffix.lower() == ".vrt" and path.exists()]
    labels |= {part.resolve() for mosaic in mosaics for part in mosaic.parts}
    products, rasters = product_names(paths), []
    for path in paths:
        file = _named(survey, path, path.relative_to(folder if alone else root), products.get(path))
        survey.modalities.add(file.name.modality)
        reason = why.IN_PRODUCT if path in products and not products[path] else _objection(survey, file, labels)
        if reason:
            survey.left_out[file.relative.as_posix()] = reason
        elif is_cube(path):
            _add_cube(survey, file, alone)
        else:
            rasters.append(file)

    lists = defaultdict(list)
    for path in folder.iterdir() if alone else paths:
        if path.suffix.lower() in DATE_LISTS:
            lists[path.parent].append(path)
    for file, raster in zip(rasters, open_rasters([file.path for file in rasters], glimpse=True), strict=True):
        if reason := _add_raster(survey, file, raster, folder, lists[file.path.parent]):
            survey.left_out[file.relative.as_posix()] = reason


def _named(survey: Survey, path: Path, relative: Path, product: Name | None) -> _File:
    name = parse_name(relative, survey.stated)
    if product:
        name = replace(product, modality=name.modality) if survey.about(name.modality).files else product
        return _File(path, relative, name, name, spans_dates=False)
    spans_dates = len({time.date() for time in timestamps(path.stem)}) > 1 or is_cube(path)
    bare = relative.with_suffix("") if path.suffix.lower() == ".zip" else relative
    series = name if name.time and not spans_dates else parse_name(bare, survey.stated, series=True)
    return _File(path, relative, name, series, spans_dates or bool(survey.about(series.modality).dates))


def _objection(survey: Survey, file: _File, labels: set[Path]) -> str | None:
    """What speaks against opening it."""
    stated, resolved = survey.about(file.name.modality), file.path.resolve() if labels else Path()
    if names_labels(*file.relative.parts, claimed=bool(stated.files)) or labels & {resolved, *resolved.parents}:
        return why.LABELS
    if file.path.suffix.lower() not in RASTER_FILES and not is_cube(file.path):
        return why.NO_RASTER
    if stated.ignore or survey.about(file.series.modality).ignore:
        return why.IGNORED
    if not file.spans_dates and not survey.selection.in_period(file.name.time):
        survey.dated.add(file.name.modality)
        return why.OUT_OF_PERIOD
    return None


def _add_raster(
    survey: Survey, file: _File, raster: RasterFile | UserError, folder: Path, lists: list[Path]
) -> str | None:
    modality = file.series.modality
    if isinstance(raster, UserError):
        # A broken file that nobody asked for stops nothing.
        if (file.name.time or modality in (*SENSORS, *survey.stated)) and survey.selection.wants(modality):
            raise raster
        return str(raster).removeprefix(f"{file.path} ").partition(". ")[0]
    if OUTPUT_TAG in raster.tags:
        return why.OUTPUT
    series = replace(file.series, time=None) if file.spans_dates else file.series
    if planes := dated_bands(raster, series, survey.about(modality), folder, lists):
        images = split_stack(raster, series, planes)
        beside = {file.relative.with_name(path.name).as_posix() for path in lists}
        survey.left_out |= dict.fromkeys(beside & survey.left_out.keys(), why.DATES)
    elif survey.selection.before_event and not all(map(survey.selection.in_period, _days_in(file.path))):
        return why.OUT_OF_PERIOD
    else:
        images = [Image(file.name, raster, dict(enumerate(raster.descriptions, start=1)))]
    survey.add_images(file.relative.as_posix(), images)
    return None


def _days_in(path: Path) -> list[datetime]:
    """A composite is named for its first and last day. A stamp with a time of day may be that of its processing."""
    return [time for time in timestamps(path.stem) if time.time() == datetime.min.time()]


def _add_cube(survey: Survey, file: _File, alone: bool) -> None:
    from terraflow.data.cube import open_cube

    variables = open_cube(file.path)
    name = file.series if alone or any(variable.times[0] for variable in variables) else file.name
    if alone and name.modality not in (*SENSORS, *survey.stated, *(survey.selection.modalities or ())):
        # The file is named for its place.
        name = replace(name, modality=NAMELESS)
    survey.add_variables(file.relative.as_posix(), variables, name)
