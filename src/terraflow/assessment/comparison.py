"""Pair maps with their labels, and read the two side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.formats import GEOTIFF
from terraflow.data.grid import blocks, find_places, overlap, whereabouts
from terraflow.data.labels.base import Labels, Legend, joined
from terraflow.data.labels.opening import with_years
from terraflow.data.labels.raster import RasterLabels, from_file
from terraflow.data.raster_file import output_kind
from terraflow.data.scene import folder_name
from terraflow.data.years import without_year, year_in, yearly_paths
from terraflow.errors import UserError, listing

BLOCK = 1024

Pairs = list[tuple[Labels, list[Labels]]]


def open_maps(prediction: Path) -> Sequence[RasterLabels]:
    """A map, those in a folder, or each `map.<year>.tif` for `map.tif`."""
    if prediction.is_dir():
        files = [
            path for path in sorted(prediction.iterdir()) if path.suffix.lower() in GEOTIFF and path.name[0] != "."
        ]
        kinds = {path: output_kind(path) for path in files}
        # Beside our own maps, other rasters are labels or imagery. Without any, they are another tool's maps.
        wanted = "map" if "map" in kinds.values() else None
        if not (paths := [path for path, kind in kinds.items() if kind == wanted]):
            raise UserError(f"{prediction} holds no map. Give a map, or the folder that `terraflow predict` wrote.")
    else:
        paths = list(yearly_paths(prediction).values()) or [prediction]
        if prediction.exists() and paths != [prediction]:
            if from_file(paths[0]).year:
                raise UserError(f"There is both {prediction} and {paths[0].name}. Remove the one that is out of date.")
            paths = [prediction]
        if (kind := output_kind(paths[0])) not in (None, "map", "legacy map"):
            raise UserError(f"{prediction} holds a map's {kind}, not its classes. Give the map itself.")
    maps = [
        replace(each, measures=each.raster.descriptions in (("value",), ("risk",))) for each in map(from_file, paths)
    ]
    return maps if any(output_kind(each.path) for each in maps[:1]) else with_years(maps)


def content_of(maps: Sequence[RasterLabels]) -> str:
    """`class`, `value` or `risk`."""
    kinds = {str(each.raster.descriptions[0]) if each.measures else "class": each.path for each in maps}
    if len(kinds) > 1:
        raise UserError(f"{listing(kinds.values())} are maps of different tasks. Evaluate them apart.")
    return next(iter(kinds))


def pair(maps: Sequence[Labels], labels: Sequence[Labels], by_name: bool = True) -> Pairs:
    """Labels go with the map of their year that is named as their file or folder, or else that covers their ground."""
    by_year, found = defaultdict(list), {raster: list[Labels]() for raster in maps}
    for raster in maps:
        by_year[raster.year].append(raster)
    names = {(raster.year, _name(raster)): raster for raster in maps}
    stems, several = {raster.path.stem: raster for raster in maps}, len({each.year for each in labels}) > 1
    for truth in labels:
        namesake = None if truth.year else stems.get(folder_name(truth.path.parent))
        year = namesake.year if namesake else _year_of(truth, list(by_year), several)
        named = names.get((year, _name(truth))) or namesake or names.get((year, folder_name(truth.path.parent)))
        for raster in _covering([named] if named and by_name else by_year.get(year, []), truth):
            found[raster].append(truth)
    if not any(found.values()):
        raise UserError(
            f"No label is of a year that is mapped ({listing(sorted(year or 0 for year in by_year))}). A label's year "
            f"is its column `year`, or else the one in the name of {labels[0].path}. Correct that."
        )
    return list(found.items())


class View(NamedTuple):
    """A block of one map and of its labels."""

    raster: Labels
    grid: GeoBox
    truth: np.ndarray
    mapped: np.ndarray


def views(pairs: Pairs, legend: Legend) -> Iterator[list[View]]:
    """The years of one scene come together."""
    series = defaultdict(list)
    for raster, files in pairs:
        series[_name(raster), raster.grid].append((joined([raster], legend), joined(files, legend) if files else None))
    for (_, grid), years in series.items():
        for *_, block in blocks(grid, BLOCK) if any(labels for _, labels in years) else ():
            truths = [labels.read(block) if labels else np.full(block.shape.yx, np.nan) for _, labels in years]
            if not np.isnan(truths).all():
                yield [
                    View(raster, block, own, raster.read(block)) for (raster, _), own in zip(years, truths, strict=True)
                ]


def scene_of(raster: Labels) -> str:
    """The zones of one scene overlap only where one of them has no data."""
    return re.sub(r"\.utm\d\d", "", raster.path.name)


def _name(file: Labels) -> str:
    stem = file.path.stem
    return (
        without_year(stem) if file.year and not stem.endswith(f".{file.year}") else stem.removesuffix(f".{file.year}")
    )


def _year_of(truth: Labels, mapped: Sequence[int | None], several: bool) -> int | None:
    if mapped == [None] and several:
        raise UserError(f"{truth.path} is among labels of several years, and the map has no year. Give those of one.")
    if mapped == [None]:
        return None
    if not (year := truth.year or year_in(truth.path)) and len(mapped) > 1:
        raise UserError(
            f"{truth.path} has no year, and the maps are of several. Put its year in its name, or give one map."
        )
    return year or mapped[0]


def _covering(candidates: Sequence[Labels], truth: Labels) -> list[Labels]:
    covering = [raster for raster in candidates if overlap(raster.grid, truth.grid)]
    if candidates and not covering:
        raise UserError(
            f"{truth.path} ({whereabouts(truth.grid)}) does not overlap "
            f"{listing((raster.path for raster in candidates), 3)} ({whereabouts(candidates[0].grid)}). "
            "Check the labels' CRS, and give only the labels of mapped scenes."
        )
    scenes = set(map(scene_of, covering))
    if len(scenes) > 1 and len(set(find_places([raster.grid for raster in covering]))) < len(scenes):
        raise UserError(
            f"{truth.path} fits several maps that overlap ({listing((raster.path for raster in covering), 3)}). "
            "Evaluate them one by one, or name each label file or its folder as its map."
        )
    return covering
