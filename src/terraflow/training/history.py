"""Give an image model's training ground its history: given maps, or those of models that never saw its labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy.ndimage import distance_transform_edt

from terraflow.data.archive import Archive, open_maps
from terraflow.data.area import Area
from terraflow.data.grid import part
from terraflow.data.labels.index import CELL
from terraflow.data.scene import Scene
from terraflow.data.split import fold_labels
from terraflow.data.years import yearly_path
from terraflow.mapping.engine import Engine
from terraflow.mapping.job import YearlyJob
from terraflow.mapping.making import Mapper
from terraflow.mapping.workers import here
from terraflow.mapping.yearly import YearlyMaps
from terraflow.models.config import ModelConfig
from terraflow.models.deciding import Classes
from terraflow.models.folder import Model
from terraflow.models.past import PastLayer, PastReader
from terraflow.nn.segmenter import HISTORY
from terraflow.progress import note
from terraflow.training.answering import calibrated
from terraflow.training.fitting import Runs
from terraflow.training.ground import Ground
from terraflow.training.job import ImageJob
from terraflow.training.plan import Plan
from terraflow.training.site import Site
from terraflow.training.statistics import some_corners

FOLDS = 2
BLOCK = 256

Archives = dict[Path, list[Archive]]  # by scene


def with_history(
    ground: Ground, scenes: Sequence[Scene], job: ImageJob, runs: Runs, config: ModelConfig, plan: Plan
) -> tuple[Ground, ModelConfig]:
    labelled = {site.year for site in ground.sites if site.year}
    if not (own := job.makes_history(labelled)) and not job.history:
        return ground, config
    assert config.season
    imaged = {
        year
        for scene in scenes
        for year in range(max(labelled), min(labelled) - job.settings.history.years - 1, -1)
        if scene.during(*config.season.period(year)).dates
    }
    reader = job.past_reader(Classes.of(config), sorted(imaged if own else labelled))

    def reading(archives: Archives) -> tuple[Ground, ModelConfig]:
        sites = [site.with_past(PastLayer(reader, archives[site.scene.path], site.year or 0)) for site in ground.sites]
        return replace(ground, sites=sites), config.model_copy(
            update={"history": job.history_of(reader, _tokens(sites))}
        )

    current = reading({scene.path: job.given_history(scene) for scene in scenes})
    # Later years are predicted from a history that was itself predicted, as they will be in use.
    for number in range(rounds := min(len(imaged) - 1, 2) if own else 0):
        note(f"Making the training history, round {number + 1} of {rounds}.")
        current = reading(_out_of_fold(*current, scenes, reader, job, runs, f"history-{number}", plan))
    if not current[1].history:
        job.go_without_history()
        return ground, config
    return current


def _out_of_fold(
    ground: Ground,
    config: ModelConfig,
    scenes: Sequence[Scene],
    reader: PastReader,
    job: ImageJob,
    runs: Runs,
    name: str,
    plan: Plan,
) -> Archives:
    archives: Archives = defaultdict(list)
    plan = replace(plan, epochs=max(plan.epochs // 2, 1))
    for fold, split in enumerate(fold_labels(*ground.grids_and_indexes, FOLDS, job.seed)):
        network, _ = runs.fit(key := f"{name}-{fold}", config, plan, own := ground.split(split))
        model = Model(calibrated(network, config, plan, own), network, runs.path(key).name)
        mapping = YearlyJob(Engine(model, exact=True), job.settings, None, None, None)
        by_scene = defaultdict(list)
        for site in own.sites:
            by_scene[site.scene.path].append(site)
        for number, scene in enumerate(scenes):
            if not (area := _nearest_to_held_out(sites := by_scene[scene.path], plan.window)):
                continue
            base, last = runs.path(key) / f"{number}/map.tif", max(site.year or 0 for site in sites)
            first = min(site.year or 0 for site in sites) - reader.depth
            years = [year for year in range(first, last) if scene.during(*mapping.season.period(year)).dates]
            paths = {year: yearly_path(base, year) for year in years}
            maps = YearlyMaps(mapping, replace(scene, confines=(area,)), base, paths, {year: [] for year in years})
            maps.make(Mapper(None, here, None), probabilities=False)
            archives[scene.path].append(open_maps(base))
    return archives


def _nearest_to_held_out(sites: Sequence[Site], window: int) -> Area | None:
    """Of one scene, the ground that a window can reach, and whose nearest label is held out."""
    if not any(len(site.validation_cells) for site in sites):
        return None
    grid = sites[0].grid
    assert grid.crs
    sides = np.zeros([-(-length // CELL) for length in grid.shape.yx], np.uint8)
    for site in sites:
        sides[tuple(site.training_cells.T)], sides[tuple(site.validation_cells.T)] = 1, 2
    distances, nearest = distance_transform_edt(sides == 0, return_indices=True)
    near = (sides[tuple(nearest)] == 2) & (distances * CELL < 1.5 * window)
    outlines = [
        shapely.geometry.shape(each) for each, _ in shapes(sides * 0, near, transform=grid.affine @ Affine.scale(CELL))
    ]
    # An area takes every pixel that it touches.
    return Area(gpd.GeoSeries(outlines, crs=grid.crs.proj).buffer(-abs(grid.resolution.x) / 4, join_style="mitre"))


def _tokens(sites: Sequence[Site]) -> set[int]:
    blocks = dict.fromkeys(
        (site, top // BLOCK, left // BLOCK) for site, top, left in some_corners(sites, np.random.default_rng(0))
    )
    layers = (
        site.past.read(part(site.grid, BLOCK * row, BLOCK * column, BLOCK, BLOCK))
        for site, row, column in blocks
        if site.past
    )
    return {int(token) for layer in layers for token in np.unique(layer[HISTORY].values[:, 0])}
