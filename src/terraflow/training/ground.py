"""The labelled ground of a training run: scenes, their labels, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, overlap, pixel_size, whereabouts
from terraflow.data.labels.base import Labels
from terraflow.data.labels.index import LabelIndex, index_labels
from terraflow.data.layout import layout_of
from terraflow.data.limits import require_within_limit
from terraflow.data.scene import Bands, Scene
from terraflow.data.split import split_labels, stated_split
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import DEFAULT_MEMORY
from terraflow.training.site import Site

MEMORY_FOR_TRAINING = 2 * 10**9  # the rest of the budget holds scenes, or chunks of them


@dataclass(frozen=True)
class Ground:
    sites: list[Site]
    classes: tuple[int, ...]
    bands: Bands
    static: set[str]
    pixel_size: float
    split: str

    def version(self) -> object:
        labels = [each.version() for each in dict.fromkeys(site.labels for site in self.sites)]
        return labels, [(site.scene.version(), site.validation_cells.tolist(), site.chunk) for site in self.sites]


def survey_ground(
    scenes: Sequence[Scene],
    all_labels: Sequence[Labels | None],
    share: float,
    seed: int,
    measures: bool = False,
    validation: Sequence[Path] | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Ground:
    metres = median_low(pixel_size(scene.grid) for scene in scenes)
    labelled = _labelled(scenes, all_labels, metres, measures)
    scenes, labels, grids, indexes = zip(*labelled, strict=True)
    classes = np.zeros(0, int) if measures else np.unique(np.concatenate([index.codes for index in indexes]))
    require_within_limit(len(classes), "classes", labels[0].path)
    if len(classes) == 1:
        raise UserError(
            f"{labels[0].path} has only the class {labels[0].legend.get(classes[0], classes[0])} in these scenes, and "
            "a map needs two. Label the background too; if it is a raster's nodata value, remove that tag."
        )
    bands, static = layout_of(scenes)
    split = stated_split(scenes, indexes, validation) if validation else split_labels(grids, indexes, share, seed)

    sites, room = [], memory - MEMORY_FOR_TRAINING
    for (scene, own, grid, index), held_out in zip(labelled, split.held_out, strict=True):
        cells = np.column_stack([index.rows, index.columns])
        trained, scored = (np.unique(cells[side], axis=0) for side in (~held_out, held_out))
        size = grid.height * grid.width * (scene.bytes_per_pixel(bands) + 4)
        if resident := size <= room:
            room -= size
        sites.append(Site(scene, own, grid, bands, classes, trained, scored, resident))
    return Ground(sites, tuple(classes.tolist()), bands, static, metres, split.method)


def _labelled(
    scenes: Sequence[Scene], all_labels: Sequence[Labels | None], metres: float, measures: bool
) -> list[tuple[Scene, Labels, GeoBox, LabelIndex]]:
    found, empty, remarks = [], [], []
    require_overlap(scenes, all_labels)
    for scene, labels in zip(scenes, all_labels, strict=True):
        grid = at_pixel_size(scene.grid, metres)
        if labels and (index := index_labels(labels, grid, measures)).codes.size:
            found.append((scene, labels, grid, index))
            remarks += labels.remarks(grid)
        else:
            empty.append(scene.path)
    if not found:
        where = next((labels.path for labels in all_labels if labels), "--labels")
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
