"""Survey the files of a folder or an archive, or one file."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from terraflow.data.formats import RASTER_FILES, is_cube
from terraflow.data.raster_file import OUTPUT_TAG, RasterFile, open_raster, open_rasters
from terraflow.data.sensors import SENSORS
from terraflow.data.sources import survey as why
from terraflow.data.sources.image import Image, Name, Selection
from terraflow.data.sources.listing import list_files, matching
from terraflow.data.sources.naming import NAMELESS, names_labels, parse_name, timestamps
from terraflow.data.sources.products import product_names
from terraflow.data.sources.stacks import DATE_LISTS, dated_bands, split_stack
from terraflow.data.sources.survey import Survey
from terraflow.errors import UserError

# Sentinel-2's and Landsat's own names hold the day of processing too.
_PROCESSED = re.compile(r"MSIL[12][AC]_|L[COTE]0\d_L[12]")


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
    if _is_out_of_period(survey.selection, file):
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
    elif _reaches_the_event(survey, file):
        return why.REACHES_EVENT
    else:
        images = [Image(file.name, raster, dict(enumerate(raster.descriptions, start=1)))]
    survey.add_images(file.relative.as_posix(), images)
    return None


def _is_out_of_period(selection: Selection, file: _File) -> bool:
    if not file.spans_dates:
        return not selection.in_period(file.name.time)
    days = {time.date() for time in timestamps(file.path.stem)}
    return bool(selection.before_event and selection.end and len(days) > 1 and min(days) > selection.end)


def _reaches_the_event(survey: Survey, file: _File) -> bool:
    """A composite, or its folder, is named for its first and its last day."""
    end, parts = survey.selection.end, [part for part in file.relative.parts if not _PROCESSED.search(part)]
    last = max((time.date() for part in parts for time in timestamps(part)), default=None)
    return bool(survey.selection.before_event and end and last and last > end)


def _add_cube(survey: Survey, file: _File, alone: bool) -> None:
    from terraflow.data.cube import open_cube

    variables = open_cube(file.path)
    if variables and all(OUTPUT_TAG in variable.array.attrs for variable in variables) and not alone:
        survey.left_out[file.relative.as_posix()] = why.OUTPUT
        return
    has_times = any(variable.times[0] for variable in variables)
    if not has_times and _reaches_the_event(survey, file):
        survey.left_out[file.relative.as_posix()] = why.REACHES_EVENT
        return
    name = file.series if alone or has_times else file.name
    if alone and name.modality not in (*SENSORS, *survey.stated, *(survey.selection.modalities or ())):
        # The file is named for its place.
        name = replace(name, modality=NAMELESS)
    survey.add_variables(file.relative.as_posix(), variables, name)
