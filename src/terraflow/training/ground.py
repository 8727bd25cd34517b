"""The labelled ground of a training run: scenes, their labels, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, overlap, part, pixel_size, whereabouts
from terraflow.data.labels import CELL, LabelIndex, index_labels, open_labels, read_codes, refuse_too_many
from terraflow.data.layer import in_band_order
from terraflow.data.observations import Observations, Sample, cut, observed
from terraflow.data.raster import Raster
from terraflow.data.scene import Bands, Scene
from terraflow.data.split import split_labels
from terraflow.errors import UserError, listing
from terraflow.progress import note

IGNORE = -1
MEMORY_FOR_SCENES = 2 * 2**30


@dataclass
class Site:
    """One labelled scene. It is kept in memory if `resident`, and otherwise read window by window."""

    scene: Scene
    labels: Raster
    grid: GeoBox
    bands: Bands
    classes: np.ndarray
    training_cells: np.ndarray  # rows of (row, column)
    validation_cells: np.ndarray
    resident: bool

    def __post_init__(self) -> None:
        self._whole = self._read(self.grid) if self.resident else None
        self._held_out = np.zeros([-(-length // CELL) for length in self.grid.shape.yx], bool)
        self._held_out[tuple(self.validation_cells.T)] = True

    def window(self, top: int, left: int, side: int, validation: bool) -> tuple[Sample, np.ndarray]:
        """The imagery, and each pixel's class index if it is on the wanted side of the split."""
        if self._whole:
            whole, all_targets = self._whole
            sample, targets = cut(whole, top, left, side), all_targets[top : top + side, left : left + side]
        else:
            sample, targets = self._read(part(self.grid, top, left, side, side))
            sample = cut(sample, 0, 0, side)
        height, width = targets.shape
        held_out = self._held_out[(top + np.arange(height)) // CELL][:, (left + np.arange(width)) // CELL]
        padded = np.full((side, side), IGNORE, np.int64)
        padded[:height, :width] = np.where(held_out == validation, targets, IGNORE)
        return sample, padded

    def imagery(self, modality: str, top: int, left: int, side: int) -> Observations:
        if self._whole:
            return self._whole[0][modality].take(slice(top, top + side), slice(left, left + side))
        return self.scene.layers[modality].read(part(self.grid, top, left, side, side), self.bands[modality], {})

    def _read(self, grid: GeoBox) -> tuple[Sample, np.ndarray]:
        sample, codes = self.scene.read(grid, self.bands), read_codes(self.labels, grid)
        usable = observed(sample) & np.isin(codes, self.classes)
        return sample, np.where(usable, self.classes.searchsorted(codes), IGNORE).astype(np.int16)


@dataclass(frozen=True)
class Ground:
    sites: list[Site]
    classes: tuple[int, ...]
    bands: Bands
    static: set[str]
    pixel_size: float
    split: str


def survey_ground(scenes: Sequence[Scene], label_paths: Sequence[Path], share: float, seed: int) -> Ground:
    metres = median_low(pixel_size(scene.grid) for scene in scenes)
    labelled = _labelled(scenes, label_paths, metres)
    scenes, labels, grids, indexes = zip(*labelled, strict=True)
    classes = np.unique(np.concatenate([index.codes for index in indexes]))
    refuse_too_many(classes, labels[0].path)
    if len(classes) < 2:
        raise UserError(
            f"{labels[0].path} has only the class {classes[0]} (its nodata value is {labels[0].nodata}), and a map "
            "needs two. Label the background too; if it is the nodata value, remove that tag."
        )
    bands, static = _layout(scenes)
    split = split_labels(grids, indexes, share, seed)

    sites, room = [], MEMORY_FOR_SCENES
    for (scene, raster, grid, index), held_out in zip(labelled, split.held_out, strict=True):
        cells = np.column_stack([index.rows, index.columns])
        training, validation = (np.unique(cells[side], axis=0) for side in (~held_out, held_out))
        size = grid.height * grid.width * (scene.bytes_per_pixel(bands) + 2)
        if resident := size <= room:
            room -= size
        sites.append(Site(scene, raster, grid, bands, classes, training, validation, resident))
    return Ground(sites, tuple(classes.tolist()), bands, static, metres, split.method)


def _labelled(
    scenes: Sequence[Scene], label_paths: Sequence[Path], metres: float
) -> list[tuple[Scene, Raster, GeoBox, LabelIndex]]:
    rasters = {path: open_labels(path) for path in label_paths}
    found, empty = [], []
    for scene, path in zip(scenes, label_paths, strict=True):
        raster, grid = rasters[path], at_pixel_size(scene.grid, metres)
        # One file for several scenes may well miss some of them.
        judged = scenes if len(rasters) == 1 else [scene]
        if not overlap(raster.grid, grid) and not any(overlap(raster.grid, other.grid) for other in judged):
            raise UserError(
                f"{path} ({whereabouts(raster.grid)}) does not overlap {scene.folder} ({whereabouts(grid)}). "
                "Check that these are the scene's labels, and that their CRS is right."
            )
        index = index_labels(raster, grid)
        if index.codes.size:
            found.append((scene, raster, grid, index))
        else:
            empty.append(scene.folder)
    if not found:
        raise UserError(
            f"{label_paths[0]} has no labelled pixel inside {listing(empty, 3)}. Check its area and its nodata value."
        )
    if empty:
        note(f"Left out, as no labelled pixel lies in them: {listing(empty, 5)}")
    return found


def _layout(scenes: Sequence[Scene]) -> tuple[Bands, set[str]]:
    """Every modality with its bands, and those that are static. A scene may lack a modality but not a band."""
    layers = [layer for scene in scenes for layer in scene.layers.values()]
    bands = {
        name: in_band_order(name, {band for layer in layers if layer.name == name for band in layer.bands})
        for name in sorted({layer.name for layer in layers})
    }
    static = {layer.name for layer in layers if layer.static}
    for scene in scenes:
        scene.require(bands, static)
    return bands, static
