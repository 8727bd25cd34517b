"""Find and open whatever is given as LABELS."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from terraflow.data.formats import PARQUET, RASTER_FILES, SHEETS, VECTORS, WORKBOOKS, is_cube, is_table, is_xarray
from terraflow.data.grid import overlap
from terraflow.data.labels.base import Labels, joined, shared_legend
from terraflow.data.labels.raster import from_file, from_variables
from terraflow.data.scene import Scene
from terraflow.data.sources.listing import list_files
from terraflow.data.sources.naming import chip_of
from terraflow.errors import UserError, listing
from terraflow.schema import AnyPath
from terraflow.settings import Settings

# A path, a (Geo)DataFrame or an xarray object.
LabelSource = AnyPath | Any

# Other files in a folder of labels are more likely legends or notes.
IN_FOLDERS = (*RASTER_FILES, *PARQUET, ".gpkg", ".shp", ".geojson", ".fgb", ".kml")
_HINT = "Give --labels a raster or vector file, a folder of them, or the name of one in every scene."


@dataclass(frozen=True)
class LabelReader:
    column: str | None
    settings: Settings

    def open(self, source: LabelSource) -> list[Labels]:
        """A folder gives each of its rasters and vector files."""
        layout = self.settings.labels
        if isinstance(source, str | PathLike):
            source = Path(source)
            if source.is_dir() and not is_cube(source):
                files = [path for path in list_files(source) if path.suffix.lower() in IN_FOLDERS or is_cube(path)]
                if not files:
                    raise UserError(f"{source} holds no raster or vector file. {_HINT}")
                return [labels for path in files for labels in self.open(path)]
        if is_xarray(source) or (isinstance(source, Path) and is_cube(source)):
            from terraflow.data.cube import open_cube, variables_of

            path = source if isinstance(source, Path) else Path("the xarray labels")
            variables = open_cube(path) if isinstance(source, Path) else variables_of(source, path)
            return [from_variables(variables, self.column, layout.unlabelled, path)]
        if isinstance(source, Path) and source.suffix.lower() not in (*VECTORS, *SHEETS, *PARQUET, *WORKBOOKS):
            return [from_file(source, layout.unlabelled)]
        if not (isinstance(source, Path) or is_table(source)):
            raise UserError(f"Labels can't be a {type(source).__name__}. Give a path, a GeoDataFrame or a DataArray.")
        from terraflow.data.labels.vector import from_shapes

        return [from_shapes(source, self.column, layout, self.settings.table.decimal)]

    def for_scenes(self, source: LabelSource, scenes: Sequence[Scene]) -> list[Labels | None]:
        """Each scene's labels, all with one legend."""
        if isinstance(source, str | PathLike):
            paths = _find(source, scenes)
            by_path = {path: self.open(path) for path in dict.fromkeys(paths)}
            candidates = [by_path[path] for path in paths]
        else:
            candidates = [self.open(source)] * len(scenes)
        distinct = list({id(files): files for files in candidates}.values())
        legend = shared_legend([each for files in distinct for each in files])
        by_chip = {
            chip_of(PurePath(each.path.stem), each.path.parent.name): each for files in distinct for each in files
        }
        found: list[Labels | None] = []
        for scene, files in zip(scenes, candidates, strict=True):
            if len(files) > 1:
                named = by_chip.get(scene.name)
                files = [named] if named else [each for each in files if overlap(each.grid, scene.grid)]
            found.append(joined(files, legend) if files else None)
        return found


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
    present = [file for file in own if file and file.exists()]
    explicit = path.is_absolute() or str(labels).startswith(("./", "../"))
    if not explicit and len(present) == len(scenes):
        return present
    if path.exists() and (explicit or not present):
        return [path] * len(scenes)
    if explicit:
        raise UserError(f"{path} does not exist. {_HINT}")
    lacking = [scene.path for scene, file in zip(scenes, own, strict=True) if file not in present]
    raise UserError(f"There is no {path} in {listing(lacking, 3)}. {_HINT}")
