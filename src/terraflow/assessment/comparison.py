"""Pair maps with their labels and count where they agree."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from terraflow.assessment.scores import Scores
from terraflow.data.grid import blocks, find_places, overlap, whereabouts
from terraflow.data.labels import open_labels, read_codes, refuse_too_many
from terraflow.data.raster import Raster, output_kind
from terraflow.data.scene import folder_name
from terraflow.data.survey import GEOTIFF
from terraflow.errors import UserError, listing

BLOCK = 2048


def open_maps(prediction: Path) -> list[Raster]:
    """A class map, or those in a folder."""
    if not prediction.is_dir():
        if (kind := output_kind(prediction)) not in (None, "map"):
            raise UserError(f"{prediction} holds a map's {kind}, not its classes. Give the map itself.")
        return [open_labels(prediction)]
    files = [path for path in sorted(prediction.iterdir()) if path.suffix.lower() in GEOTIFF and path.name[0] != "."]
    kinds = {path: output_kind(path) for path in files}
    # Beside our own maps, other rasters are labels or imagery. Without any, they are another tool's maps.
    wanted = "map" if "map" in kinds.values() else None
    if not (maps := [open_labels(path) for path, kind in kinds.items() if kind == wanted]):
        raise UserError(f"{prediction} holds no map. Give a map, or the folder that `terraflow predict` wrote.")
    return maps


def pair(maps: Sequence[Raster], labels: Sequence[Raster]) -> list[tuple[Raster, list[Raster]]]:
    """Labels go with the map named as their file or folder, or else with the map that covers their ground."""
    by_name = {raster.path.stem: raster for raster in maps}
    found: dict[Path, list[Raster]] = {raster.path: [] for raster in maps}
    for truth in labels:
        named = by_name.get(truth.path.stem) or by_name.get(folder_name(truth.path.parent))
        candidates = [named] if named else maps
        covering = [raster for raster in candidates if overlap(raster.grid, truth.grid)]
        if not covering:
            raise UserError(
                f"{truth.path} ({whereabouts(truth.grid)}) does not overlap "
                f"{listing((raster.path for raster in candidates), 3)} ({whereabouts(candidates[0].grid)}). "
                "Check the labels' CRS, and give only the labels of mapped scenes."
            )
        if len(set(find_places([raster.grid for raster in covering]))) < len(covering):
            raise UserError(
                f"{truth.path} fits several maps that overlap ({listing((raster.path for raster in covering), 3)}). "
                "Evaluate them one by one, or name each label file or its folder as its map."
            )
        for raster in covering:
            found[raster.path].append(truth)
    return [(raster, found[raster.path]) for raster in maps]


def compare(pairs: Sequence[tuple[Raster, list[Raster]]]) -> Scores:
    counts: Counter[tuple[int, int]] = Counter()
    unmapped = 0
    for prediction, labels in pairs:
        for _, _, block in blocks(prediction.grid, BLOCK) if labels else ():
            truth = _merged(labels, [read_codes(raster, block) for raster in labels])
            if not (labelled := ~np.isnan(truth)).any():
                continue
            both = np.stack([truth[labelled], read_codes(prediction, block)[labelled]])
            mapped = ~np.isnan(both[1])
            unmapped += int((~mapped).sum())
            both = both[:, mapped]
            codes = np.union1d(np.unique(both[0]), np.unique(both[1]))
            refuse_too_many(codes, labels[0].path)
            cells = np.bincount(len(codes) * codes.searchsorted(both[0]) + codes.searchsorted(both[1]))
            for cell in np.flatnonzero(cells):
                counts[int(codes[cell // len(codes)]), int(codes[cell % len(codes)])] += int(cells[cell])
    if not counts:
        files = listing(dict.fromkeys(raster.path for _, labels in pairs for raster in labels), 3)
        raise UserError(f"No labelled pixel of {files} lies on a mapped one. Check the labels' area and nodata value.")
    classes = np.unique(list(counts))
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    confusion[tuple(classes.searchsorted(list(counts)).T)] = list(counts.values())
    return Scores.of(classes, confusion, unmapped)


def _merged(labels: Sequence[Raster], codes: Sequence[np.ndarray]) -> np.ndarray:
    """Several label files as one, so that no pixel counts twice."""
    merged = codes[0]
    for raster, other in zip(labels[1:], codes[1:], strict=True):
        if (np.abs(merged - other) > 0).any():
            raise UserError(f"{raster.path} contradicts another label file where they overlap. Give one of them.")
        merged = np.fmax(merged, other)
    return merged
