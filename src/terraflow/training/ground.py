"""The labelled ground of a training run: scenes, their labels, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, overlap, pixel_size, whereabouts
from terraflow.data.labels.base import Labels
from terraflow.data.labels.index import LabelIndex, index_labels
from terraflow.data.layout import layout_of
from terraflow.data.limits import require_within_limit
from terraflow.data.scene import Bands, Scene
from terraflow.data.split import Split, fold_labels, split_labels, stated_split
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import DEFAULT_MEMORY, Settings
from terraflow.training.site import Site

MEMORY_FOR_TRAINING = 2 * 10**9  # the rest of the budget holds scenes, or chunks of them


@dataclass(frozen=True)
class Ground:
    sites: list[Site]
    classes: tuple[int, ...]
    bands: Bands
    static: set[str]
    pixel_size: float
    method: str = "nothing"  # what is held out

    @property
    def grids_and_indexes(self) -> tuple[list[GeoBox], list[LabelIndex]]:
        return [site.grid for site in self.sites], [site.index for site in self.sites]

    def split(self, split: Split) -> "Ground":
        return replace(self, sites=list(map(Site.split, self.sites, split.held_out)), method=split.method)

    def version(self) -> object:
        labels = [each.version() for each in dict.fromkeys(site.labels for site in self.sites)]
        return labels, [(site.scene.version(), site.validation_cells.tolist(), site.chunk) for site in self.sites]


class Labelled(NamedTuple):
    scene: Scene
    labels: Labels | None
    grid: GeoBox  # the scene's, of all its years
    year: int | None = None


def survey_ground(found: Sequence[Labelled], measures: bool = False, memory: int = DEFAULT_MEMORY) -> Ground:
    """With nothing held out."""
    require_overlap([each.scene for each in found], [each.labels for each in found])
    metres = median_low(pixel_size(each.grid) for each in found)
    labelled = _labelled(found, metres, measures)
    scenes, labels, _, indexes, _ = zip(*labelled, strict=True)
    classes = np.zeros(0, int) if measures else np.unique(np.concatenate([index.codes for index in indexes]))
    require_within_limit(len(classes), "classes", labels[0].path)
    if len(classes) == 1:
        raise UserError(
            f"{labels[0].path} has only the class {labels[0].legend.get(classes[0], classes[0])} in these scenes, and "
            "a map needs two. Label the background too; if it is a raster's nodata value, remove that tag."
        )
    bands, static = layout_of(scenes)
    sites, room = [], memory - MEMORY_FOR_TRAINING
    for scene, own, grid, index, year in labelled:
        size = grid.height * grid.width * (scene.bytes_per_pixel(bands) + 4)
        if resident := size <= room:
            room -= size
        sites.append(Site(scene, own, grid, index, bands, classes, resident, year))
    return Ground(sites, tuple(classes.tolist()), bands, static, metres)


def splits_of(ground: Ground, settings: Settings, seed: int) -> list[Split]:
    grids, indexes = ground.grids_and_indexes
    if settings.validation:
        return [stated_split([site.scene for site in ground.sites], indexes, settings.validation)]
    if settings.folds:
        return fold_labels(grids, indexes, settings.folds, seed)
    return [split_labels(grids, indexes, settings.validation_share, seed)]


def _labelled(
    candidates: Sequence[Labelled], metres: float, measures: bool
) -> list[tuple[Scene, Labels, GeoBox, LabelIndex, int | None]]:
    found, empty, remarks = [], [], []
    for scene, labels, own_grid, year in candidates:
        grid = at_pixel_size(own_grid, metres)
        if labels and (index := index_labels(labels, grid, measures)).codes.size:
            found.append((scene, labels, grid, index, year))
            remarks += labels.remarks(grid)
        else:
            empty.append(scene.path)
    if not found:
        where = next((each.labels.path for each in candidates if each.labels), "--labels")
        raise UserError(f"{where} has no labelled pixel in {listing(empty, 3)}. Check its area and its nodata value.")
    if empty:
        note(f"Left out, as no labelled pixel lies in them: {listing(empty, 5)}")
    for remark in list(dict.fromkeys(remarks))[:5]:
        note(remark)
    return found


def require_overlap(scenes: Sequence[Scene], all_labels: Sequence[Labels | None]) -> None:
    pairs = [(scene, labels) for scene, labels in zip(scenes, all_labels, strict=True) if labels]
    # One file for several scenes may well miss some of them.
    meets = {labels.path for scene, labels in pairs if overlap(labels.grid, scene.grid)}
    for scene, labels in pairs:
        if labels.path not in meets:
            raise UserError(
                f"{labels.path} ({whereabouts(labels.grid)}) does not overlap {scene.path} "
                f"({whereabouts(scene.grid)}). Check that these are the scene's labels, and that their CRS is right."
            )
