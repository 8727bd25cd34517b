"""Pair maps with their labels and count where they agree."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from terraflow.assessment.scores import Scores
from terraflow.data.formats import GEOTIFF
from terraflow.data.grid import blocks, find_places, overlap, whereabouts
from terraflow.data.labels.base import Labels, joined, shared_legend
from terraflow.data.labels.raster import from_file
from terraflow.data.limits import require_within_limit
from terraflow.data.raster_file import output_kind
from terraflow.data.scene import folder_name
from terraflow.errors import UserError, listing

BLOCK = 2048


def open_maps(prediction: Path) -> Sequence[Labels]:
    """A class map, or those in a folder."""
    if not prediction.is_dir():
        if (kind := output_kind(prediction)) not in (None, "map"):
            raise UserError(f"{prediction} holds a map's {kind}, not its classes. Give the map itself.")
        return [from_file(prediction)]
    files = [path for path in sorted(prediction.iterdir()) if path.suffix.lower() in GEOTIFF and path.name[0] != "."]
    kinds = {path: output_kind(path) for path in files}
    # Beside our own maps, other rasters are labels or imagery. Without any, they are another tool's maps.
    wanted = "map" if "map" in kinds.values() else None
    if not (maps := [from_file(path) for path, kind in kinds.items() if kind == wanted]):
        raise UserError(f"{prediction} holds no map. Give a map, or the folder that `terraflow predict` wrote.")
    return maps


def pair(maps: Sequence[Labels], labels: Sequence[Labels]) -> list[tuple[Labels, list[Labels]]]:
    """Labels go with the map named as their file or folder, or else with the map that covers their ground."""
    by_name = {raster.path.stem: raster for raster in maps}
    found: dict[Path, list[Labels]] = {raster.path: [] for raster in maps}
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


def compare(pairs: Sequence[tuple[Labels, list[Labels]]]) -> Scores:
    counts: Counter[tuple[int, int]] = Counter()
    unmapped = 0
    scored = [(prediction, labels) for prediction, labels in pairs if labels]
    # The codes of text classes are ours, so they are compared by name, and never with a user's numbers.
    everything = [each for prediction, labels in scored for each in (prediction, *labels)]
    legend = shared_legend(everything, everything[0].legend)
    for own, files in scored:
        prediction, labels = joined([own], legend), joined(files, legend)
        for _, _, block in blocks(prediction.grid, BLOCK):
            truth = labels.read(block)
            if not (labelled := ~np.isnan(truth)).any():
                continue
            both = np.stack([truth[labelled], prediction.read(block)[labelled]])
            mapped = ~np.isnan(both[1])
            unmapped += int((~mapped).sum())
            both = both[:, mapped]
            codes = np.union1d(np.unique(both[0]), np.unique(both[1]))
            require_within_limit(len(codes), "classes", labels.path)
            cells = np.bincount(len(codes) * codes.searchsorted(both[0]) + codes.searchsorted(both[1]))
            for cell in np.flatnonzero(cells):
                counts[int(codes[cell // len(codes)]), int(codes[cell % len(codes)])] += int(cells[cell])
    if not counts:
        names = listing(dict.fromkeys(each.path for _, files in scored for each in files), 3)
        raise UserError(f"No labelled pixel of {names} lies on a mapped one. Check the labels' area and nodata value.")
    classes = np.unique(list(counts))
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    confusion[tuple(classes.searchsorted(list(counts)).T)] = list(counts.values())
    return Scores.of(classes, confusion, legend, unmapped)
