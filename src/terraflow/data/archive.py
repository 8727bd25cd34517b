"""Maps of earlier years: our own, the Copernicus Crop Types layers, another tool's, or a table."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.formats import RASTER_FILES, is_table
from terraflow.data.grid import overlap
from terraflow.data.labels.raster import RasterLabels, from_file
from terraflow.data.places import Places, count, values_at
from terraflow.data.raster_file import CAUTION_TAG, OUTPUT_TAG, RasterFile, open_raster, output_kind
from terraflow.data.sources.listing import list_files, matching
from terraflow.data.years import year_in, yearly_paths
from terraflow.errors import UserError

MASKED, IN_SEASON = "masked", "in-season"
# Among classes that are numbers, masked places take the first of these that is above them all: just below nodata.
MASK_CODES = (254, 2**16 - 2, 2**31 - 2, 2**52)
CROP_TYPES = (
    "1110", "1120", "1130", "1140", "1150", "1210", "1220", "1310", "1320", "1410", "1420", "1430", "1440",
    "2100", "2200", "2310", "2320", "3100", "3200",
)  # fmt: skip
_COPERNICUS = re.compile(r"CLMS_HRLVLCC_CTY_S(\d{4})_")


@dataclass(frozen=True)
class Entries:
    """What one file says of each place."""

    path: Path
    names: Sequence[str]
    positions: np.ndarray  # in `names`; -1 where it says nothing
    confidence: np.ndarray  # 0-100
    is_ours: bool  # so its classes are never renamed

    @property
    def is_copernicus(self) -> bool:
        return bool(_COPERNICUS.match(self.path.name))


class Archive(ABC):
    path: Path
    years: Sequence[int]
    own_classes: Sequence[str] = ()  # of a product that has a legend of its own

    @abstractmethod
    def read(self, places: Places, year: int) -> list[Entries]: ...

    @abstractmethod
    def version(self, year: int) -> object: ...


class MapArchive(Archive):
    def __init__(self, path: Path, maps: dict[int, list[RasterLabels]]) -> None:
        self.path, self._maps, self.years = path, maps, sorted(maps)
        copernicus = any(_COPERNICUS.match(each.path.name) for files in maps.values() for each in files)
        self.own_classes = CROP_TYPES if copernicus else ()
        companions = {each: _confidence_path(each.path) for files in maps.values() for each in files}
        self._confidence = {each: open_raster(path) for each, path in companions.items() if path.exists()}

    def around(self, grid: GeoBox, name: str) -> "MapArchive":
        """The maps that are named for a scene, or else those that overlap it."""
        files = [(year, each) for year, found in self._maps.items() for each in found if overlap(each.grid, grid)]
        maps = defaultdict(list)
        for year, each in [file for file in files if file[1].path.stem == f"{name}.{file[0]}"] or files:
            maps[year].append(each)
        return MapArchive(self.path, dict(maps))

    def read(self, places: Places, year: int) -> list[Entries]:
        return [self._entries(each, places) for each in self._maps.get(year, ())]

    def version(self, year: int) -> object:
        maps = self._maps.get(year, ())
        return [(each.version(), each in self._confidence and self._confidence[each].version()) for each in maps]

    def in_season(self) -> list[int]:
        """The years of our own maps that were made before their season had ended."""
        rasters = ((year, each.raster) for year, maps in self._maps.items() for each in maps)
        return [
            year
            for year, each in rasters
            if isinstance(each, RasterFile) and IN_SEASON in each.tags.get(CAUTION_TAG, "")
        ]

    def _entries(self, classes: RasterLabels, places: Places) -> Entries:
        codes, legend = values_at(places, classes.read, classes.grid, classes.path), classes.legend
        if _COPERNICUS.match(classes.path.name):
            codes[codes == 65535], legend = np.nan, {0: MASKED}
        confidence = np.full(count(places), 100.0)
        if sure := self._confidence.get(classes):
            confidence = values_at(places, lambda grid: sure.read(grid, codes=True)[0], sure.grid, sure.path)
            confidence *= 100 if sure.dtype.startswith("float") and not np.any(confidence > 1) else 1
        distinct = np.unique(codes[~np.isnan(codes)])
        return Entries(
            classes.path,
            [legend.get(int(code), str(int(code))) for code in distinct],
            np.where(np.isnan(codes), -1, distinct.searchsorted(codes)),
            # Copernicus writes 253 for no cropland.
            np.where(confidence <= 100, confidence, 100),
            is_ours=isinstance(classes.raster, RasterFile) and OUTPUT_TAG in classes.raster.tags,
        )


def open_maps(path: Path) -> MapArchive:
    """A folder or a pattern of maps with years in their names, or `map.tif` for the `map.<year>.tif` beside it."""
    paths = list_files(path) if path.is_dir() else [*matching(path), *yearly_paths(path).values()]
    maps = defaultdict(list)
    for file in paths:
        is_companion = "_CTYCL_" in file.name or file.stem.endswith(".confidence")
        if file.suffix.lower() in RASTER_FILES and not is_companion and output_kind(file) in (None, "map"):
            labels, published = from_file(file), _COPERNICUS.match(file.name)
            if year := int(published[1]) if published else labels.year or year_in(file):
                maps[year].append(labels)
    return MapArchive(path, dict(maps))


def _confidence_path(path: Path) -> Path:
    if _COPERNICUS.match(path.name):
        # The two layers come in folders of their own, which are named as their files.
        renamed = [part.replace("_CTY_", "_CTYCL_") for part in path.parts]
        return Path(*renamed) if Path(*renamed).exists() else path.with_name(renamed[-1])
    return path.with_suffix(f".confidence{path.suffix}")


def open_archive(source: object) -> Archive:
    if is_table(source):
        from terraflow.data.tables.answers import TableArchive

        return TableArchive(source)
    assert isinstance(source, Path)
    if not (archive := open_maps(source)).years:
        raise UserError(
            f"{source} {'holds no map with a year in its name' if source.exists() else 'does not exist'}. "
            "Give --history a folder of yearly maps, a table with id, year and prediction, `own` or `none`."
        )
    return archive
