"""Map a scene year after year, each year reading those before."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from terraflow.data.archive import Archive, MapArchive, open_maps
from terraflow.data.grid import at_pixel_size
from terraflow.data.object_store import publish
from terraflow.data.raster_file import YEAR_TAG, open_raster
from terraflow.data.scene import Scene
from terraflow.data.season import dekads, years_without_labels
from terraflow.data.years import yearly_path, yearly_paths
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.mapping.engine import Engine
from terraflow.mapping.job import YearlyJob
from terraflow.mapping.making import Mapper
from terraflow.mapping.pixel.tiles import PixelTiles
from terraflow.mapping.products import KINDS, parcels_path, product_path, products, require_room_for_map
from terraflow.mapping.tiles import Tiles
from terraflow.mapping.windows import WindowTiles
from terraflow.models.past import PastLayer
from terraflow.models.suitability import check_scene
from terraflow.progress import note

INPUTS_TAG = "TERRAFLOW_INPUTS"


@dataclass(frozen=True)
class YearlyMaps:
    """A scene's maps, checked and ready to be made."""

    job: YearlyJob
    scene: Scene
    base: Path
    paths: dict[int, Path]
    cautions: dict[int, list[str]]

    def tiles(self, year: int) -> Tiles:
        job, config = self.job, self.job.engine.config
        grid = at_pixel_size(self.scene.grid, config.pixel_size) if config.pixel_size else self.scene.grid
        season, past = self.scene.during(*job.season.period(year)), PastLayer(job.reader, self.archives(), year)
        if isinstance(job.engine, Engine):
            return WindowTiles(job.engine, season, grid, past if config.history else None)
        return PixelTiles(job.engine, season, grid, past, job.mask)

    def make(self, mapper: Mapper, probabilities: bool) -> list[Path]:
        config = self.job.engine.config
        if self.base not in self.paths.values():
            _name_by_year(self.base)
            _name_by_year(product_path(self.base, "legacy"))
        kept = []
        for year, path in self.paths.items():
            tiles = self.tiles(year)
            tags = {INPUTS_TAG: fingerprint(tiles.version())} | ({YEAR_TAG: str(year)} if config.yearly else {})
            files = products(self.job.engine.classes, probabilities, self.cautions[year], tags)
            whole = all(product_path(path, each.kind).exists() for each in files)
            if config.yearly and whole and mapper.parcels is None and _tag(path, INPUTS_TAG) == tags[INPUTS_TAG]:
                kept.append(year)
                publish([product_path(path, each.kind) for each in reversed(files)], [])
            else:
                mapper.make(tiles, path, files, self.scene.grid)
        if kept:
            note(f"Kept the maps of {listing(kept, 20)}, whose inputs have not changed.")
        return list(self.paths.values())

    def estimates(self, mapper: Mapper) -> list[dict[str, Any]]:
        return [mapper.estimate(self.tiles(year), path) for year, path in self.paths.items()]

    def archives(self) -> list[Archive]:
        if not self.job.reads_history:
            return []
        given = [self.job.history] if isinstance(self.job.history, Archive) else []
        archives = [*given, open_maps(self.base)]
        return [
            each.around(self.scene.grid, self.scene.name) if isinstance(each, MapArchive) else each for each in archives
        ]


def plan_maps(job: YearlyJob, scene: Scene, base: Path) -> YearlyMaps:
    config, days = job.engine.config, scene.dates
    cautions = dict(_seasons(job, scene))
    if not cautions:
        start, end = job.season.period(days[-1].year if days else 2000)
        raise UserError(
            f"{scene.path} has no imagery in the model's season, which runs from {start:%d %B} to {end:%d %B}."
        )
    if gaps := sorted({*range(min(cautions), max(cautions))} - cautions.keys()):
        note(f"{scene.path} has no imagery of {listing(gaps)}, so there is no map of that.")
    earlier_work = yearly_paths(base) or _tag(base, YEAR_TAG) not in (None, *map(str, cautions))
    by_year = config.yearly and (len(cautions) > 1 or earlier_work)
    paths = {year: yearly_path(base, year) if by_year else base for year in cautions}
    if job.mask:
        job.mask.require_overlap(scene.grid, scene.path)
    for year, path in paths.items():
        require_room_for_map(path)
        if job.mask:
            job.mask.read(scene.grid[:1, :1], year if config.yearly else None)
        if cautions[year]:
            note(f"Expect less of {path}. {' '.join(cautions[year])}")
    maps = YearlyMaps(job, scene, base, paths, cautions)
    if job.reads_history:
        _report_history(maps)
    return maps


def _seasons(job: YearlyJob, scene: Scene) -> Iterator[tuple[int, list[str]]]:
    config, times = job.engine.config, dekads(scene.dates or np.zeros(0, "datetime64[D]"))
    check_scene(scene, config, whole_season=False)
    if config.yearly:
        years = np.unique(job.season.years_of(times[job.season.steps_of(times, job.season.years_of(times)) >= 0]))
    else:
        years = years_without_labels(job.season, times[:1], times[-1:], scene.path)
    for year, reasons in job.seasons(scene.dates, years.tolist()).items():
        yield year, [*reasons, *check_scene(scene.during(*job.season.period(year)), config, whole_season=False)]


def _report_history(maps: YearlyMaps) -> None:
    *given, own = maps.archives()
    last = max(maps.paths)
    if given and not any(year < last for year in given[0].years):
        raise UserError(
            f"{given[0].path} has no map of {maps.scene.path} from before {last}. "
            "Check its years and its area, or use --history none."
        )
    if found := [year for year in own.years if year < last and year not in maps.paths]:
        note(f"Reading the maps of {listing(found, 20)} beside {maps.base} as history.")
    elif not given and len(maps.paths) == 1:
        note(f"{maps.base} has no history: the scene has one year, and no earlier map of it lies beside this one.")
    if unfinished := [year for year in own.in_season() if year in found] if isinstance(own, MapArchive) else []:
        note(
            f"The history of {listing(unfinished)} was mapped in-season. Map the whole season first, for a better one."
        )


def _tag(path: Path, name: str) -> str | None:
    try:
        return open_raster(path).tags.get(name)
    except UserError:
        return None


def _name_by_year(base: Path) -> None:
    """The one map of an earlier run joins the yearly ones."""
    if (year := _tag(base, YEAR_TAG)) and not (target := yearly_path(base, int(year))).exists():
        pairs = [(product_path(base, kind), product_path(target, kind)) for kind in KINDS]
        renamed = {
            old: old.rename(new) for old, new in (*pairs, (parcels_path(base), parcels_path(target))) if old.exists()
        }
        publish(list(renamed.values()), list(renamed))
        note(f"Renamed {base} to {target.name}.")
