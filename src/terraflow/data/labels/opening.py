"""Find and open whatever is given as LABELS."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, TypeVar

from terraflow.data.formats import PARQUET, RASTER_FILES, SHEETS, VECTORS, WORKBOOKS, is_cube, is_table, is_xarray
from terraflow.data.grid import find_places, overlap
from terraflow.data.labels.base import Labels, joined, shared_legend
from terraflow.data.labels.raster import from_file, from_variables
from terraflow.data.scene import Scene
from terraflow.data.sources.listing import list_files, matching
from terraflow.data.sources.naming import chip_of
from terraflow.data.years import without_year, year_in, years_in
from terraflow.errors import UserError, listing
from terraflow.schema import AnyPath
from terraflow.settings import Settings

# A path, a (Geo)DataFrame or an xarray object.
LabelSource = AnyPath | Any
L = TypeVar("L", bound=Labels)

# Other files in a folder of labels are more likely legends or notes.
IN_FOLDERS = (*RASTER_FILES, *PARQUET, ".gpkg", ".shp", ".geojson", ".fgb", ".kml")
_HINT = "Give --labels a raster or vector file, a folder of them, or the name of one in every scene."


@dataclass(frozen=True)
class LabelReader:
    column: str | None
    settings: Settings
    measures: bool = False  # values, not classes

    def open(self, source: LabelSource) -> Sequence[Labels]:
        """A folder or a pattern gives each of its files, and a column of years each of its years."""
        if isinstance(source, str | PathLike):
            source = Path(source)
            if not source.is_file() and not is_cube(source):
                return [labels for path in label_files(source) for labels in self.open(path)]
        if is_xarray(source) or (isinstance(source, Path) and is_cube(source)):
            from terraflow.data.cube import open_cube, variables_of

            path = source if isinstance(source, Path) else Path("the xarray labels")
            variables = open_cube(path) if isinstance(source, Path) else variables_of(source, path)
            raster = from_variables(variables, self.column, path)
        elif isinstance(source, Path) and source.suffix.lower() not in (*VECTORS, *SHEETS, *PARQUET, *WORKBOOKS):
            raster = from_file(source)
        elif isinstance(source, Path) or is_table(source):
            from terraflow.data.labels.vector import from_shapes

            return from_shapes(source, self.column, self.settings, self.measures)
        else:
            raise UserError(f"Labels can't be a {type(source).__name__}. Give a path, a GeoDataFrame or a DataArray.")
        return [replace(raster, unlabelled=self.settings.labels.unlabelled, measures=self.measures)]

    def for_scenes(self, source: LabelSource, scenes: Sequence[Scene]) -> list[dict[int | None, Labels]]:
        """Each scene's labels by year, all with one legend."""
        paths = _find(source, scenes) if isinstance(source, str | PathLike) else [None] * len(scenes)
        opened = {path: with_years(self.open(path or source)) for path in dict.fromkeys(paths)}
        if any(each.year for files in opened.values() for each in files):
            opened = {path: with_years(files, expected=True) for path, files in opened.items()}
        legend = shared_legend([each for files in opened.values() for each in files])
        by_chip = defaultdict(list)
        for path, files in opened.items():
            for each in files:
                stem = without_year(each.path.stem) if each.year else each.path.stem
                by_chip[path, chip_of(PurePath(stem), each.path.parent.name)].append(each)
        found = []
        for scene, path in zip(scenes, paths, strict=True):
            files = opened[path]
            if len({each.path for each in files}) > 1:
                files = by_chip[path, scene.name] or [each for each in files if overlap(each.grid, scene.grid)]
            years = sorted({each.year for each in files}, key=lambda year: year or 0)
            found.append({year: joined([each for each in files if each.year == year], legend) for year in years})
        return found


def label_files(source: Path) -> list[Path]:
    """The rasters and vector files of a folder or a pattern."""
    paths = list_files(source) if source.is_dir() else matching(source)
    if not (files := [path for path in paths if path.suffix.lower() in IN_FOLDERS or is_cube(path)]):
        raise UserError(
            f"{source} {'holds no raster or vector file' if source.exists() else 'does not exist'}. {_HINT}"
        )
    return files


def with_years(files: Sequence[L], expected: bool = False) -> Sequence[L]:
    """Numbers in files' names are years if that is `expected`, or if two files of one ground differ in them."""
    named = [max(years_in(each.path), default=0) for each in files]
    if len(set(named)) > 1:
        places = find_places([each.grid for each in files])
        expected |= len(set(zip(places, named, strict=True))) > len(set(places)) and len(set(named) - {0}) > 1
    if expected:
        files = [replace(each, year=each.year or year_in(each.path)) for each in files]
    if (expected or any(each.year for each in files)) and (
        undated := next((each for each in files if not each.year), None)
    ):
        raise UserError(f"{undated.path} has no year, unlike the other labels. Put its year in its name, or remove it.")
    return files


def label_variable(source: LabelSource, column: str | None) -> str:
    """The name under which xarray labels could also be among the data."""
    if not is_xarray(source):
        return ""
    cube: Any = source
    return column or str(next(iter(cube.data_vars), "") if hasattr(type(cube), "data_vars") else cube.name or "")


def _find(labels: AnyPath, scenes: Sequence[Scene]) -> list[Path]:
    """Each scene's own file, if `labels` names one in the scenes, or else the one given."""
    path = Path(labels)
    own = [scene.folder / path if scene.folder else None for scene in scenes]
    present = [file for file in own if file and matching(file)]
    explicit = path.is_absolute() or str(labels).startswith(("./", "../"))
    if not explicit and len(present) == len(scenes):
        return present
    if matching(path) and (explicit or not present):
        return [path] * len(scenes)
    if explicit:
        raise UserError(f"{path} does not exist. {_HINT}")
    lacking = [scene.path for scene, file in zip(scenes, own, strict=True) if file not in present]
    raise UserError(f"There is no {path} in {listing(lacking, 3)}. {_HINT}")
