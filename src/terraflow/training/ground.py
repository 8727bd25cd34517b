"""The labelled ground of a training run: scenes, their labels, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, overlap, part, pixel_size, whereabouts
from terraflow.data.labels.base import Labels
from terraflow.data.labels.index import CELL, LabelIndex, index_labels
from terraflow.data.layout import layout_of
from terraflow.data.limits import require_within_limit
from terraflow.data.observations import Observations, Sample, cut, observed
from terraflow.data.reading import Reading
from terraflow.data.scene import Bands, Scene
from terraflow.data.split import split_labels, stated_split
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import DEFAULT_MEMORY

MEMORY_FOR_TRAINING = 2 * 10**9  # the rest of the budget holds scenes


@dataclass
class Site:
    """One labelled scene. It is kept in memory if `resident`, and otherwise read window by window."""

    scene: Scene
    labels: Labels
    grid: GeoBox
    bands: Bands
    classes: np.ndarray  # none, for values
    training_cells: np.ndarray  # rows of (row, column)
    validation_cells: np.ndarray
    resident: bool

    def __post_init__(self) -> None:
        self._whole = self._read(self.grid) if self.resident else None
        self._held_out = np.zeros([-(-length // CELL) for length in self.grid.shape.yx], bool)
        self._held_out[tuple(self.validation_cells.T)] = True

    @property
    def images(self) -> list[int]:
        """Of each modality. Where it is known which are wholly hidden, those do not count."""
        if self._whole:
            return [int(layer.valid.any(axis=(1, 2)).sum()) for layer in self._whole[0].values()]
        return [layer.images for layer in self.scene.layers.values()]

    def window(self, top: int, left: int, side: int, validation: bool) -> tuple[Sample, np.ndarray]:
        """The imagery, and each pixel's value or class index: NaN if it has none on the wanted side of the split."""
        if self._whole:
            whole, all_targets = self._whole
            sample, targets = cut(whole, top, left, side), all_targets[top : top + side, left : left + side]
        else:
            sample, targets = self._read(part(self.grid, top, left, side, side))
            sample = cut(sample, 0, 0, side)
        height, width = targets.shape
        held_out = self._held_out[(top + np.arange(height)) // CELL][:, (left + np.arange(width)) // CELL]
        padded = np.full((side, side), np.nan, np.float32)
        padded[:height, :width] = np.where(held_out == validation, targets, np.nan)
        return sample, padded

    def imagery(self, modality: str, top: int, left: int, side: int) -> Observations:
        if self._whole:
            return self._whole[0][modality].take(slice(top, top + side), slice(left, left + side))
        return self.scene.layers[modality].read(Reading(part(self.grid, top, left, side, side)), self.bands[modality])

    def _read(self, grid: GeoBox) -> tuple[Sample, np.ndarray]:
        sample, codes = self.scene.read(grid, self.bands), self.labels.read(grid)
        if self.classes.size:
            codes = np.where(np.isin(codes, self.classes), self.classes.searchsorted(codes), np.nan)
        return sample, np.where(observed(sample), codes, np.nan).astype(np.float32)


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
        return labels, [(site.scene.version(), site.validation_cells.tolist()) for site in self.sites]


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
