"""Choose labelled pixels of scenes, and find the parcels that they lie in."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from terraflow.data.grid import blocks, overlap, part
from terraflow.data.labels.raster import RasterLabels
from terraflow.data.limits import require_within_limit
from terraflow.training.seasons import YearlyLabels


@dataclass(frozen=True)
class Drawn:
    """Pixels of one block."""

    scene: int
    window: GeoBox
    pixels: np.ndarray  # in the window, row by row
    labels: dict[int | None, np.ndarray]  # by year, one for each pixel
    names: np.ndarray  # a number for each pixel, which no other pixel of any scene has


@dataclass(frozen=True)
class Draw:
    blocks: list[Drawn]
    parcels: np.ndarray  # for each pixel, through all blocks
    totals: dict[int, int]  # of each class, drawn or not


def draw_pixels(
    grids: Sequence[GeoBox], labels: Sequence[YearlyLabels], sides: Sequence[int], most: int, regress: bool, seed: int
) -> Draw:
    """All labelled pixels, or about `most` labels, of which rare classes keep all theirs."""
    totals: Counter[int] = Counter()
    for scene, *_, codes in _labelled_blocks(grids, labels, sides):
        for values in codes.values():
            found = values[:-1, :-1][~np.isnan(values[:-1, :-1])]
            totals.update(
                dict(
                    zip(*(each.tolist() for each in np.unique(_kinds(found, regress), return_counts=True)), strict=True)
                )
            )
            require_within_limit(len(totals), "classes", next(iter(labels[scene].values())).path)
    kinds, counts = (
        np.array([each for _, each in sorted(zip(totals, side, strict=True))]) for side in (totals, totals.values())
    )
    shares = np.minimum(_cap(counts, most) / np.maximum(counts, 1), 1)

    drawn, links, parcels = [], [], 0
    firsts = np.cumsum([0, *((grid.height + 1) * (grid.width + 1) for grid in grids)])
    for scene, top, left, codes in _labelled_blocks(grids, labels, sides):
        height, width = next(iter(codes.values())).shape
        names = firsts[scene] + (top + np.arange(height))[:, None] * (grids[scene].width + 1) + left + np.arange(width)
        luck = np.random.default_rng([seed, scene, top, left]).random((height, width))
        chosen = np.zeros((height, width), bool)
        for values in codes.values():
            labelled = ~np.isnan(values)
            positions = kinds.searchsorted(_kinds(values[labelled], regress)).clip(max=len(kinds) - 1)
            chosen[labelled] |= luck[labelled] < shares[positions]
        chosen[-1] = chosen[:, -1] = False
        # Blocks overlap by a pixel, through which a parcel is followed from one into the next.
        linked = chosen | np.pad(np.zeros((height - 2, width - 2), bool), 1, constant_values=True)
        for year, values in codes.items():
            # A polygon has one value, and a raster's field has many.
            varies = regress and isinstance(labels[scene][year], RasterLabels)
            kept = linked & ~np.isnan(values)
            links.append(np.stack([names[kept], -1 - parcels - _patches(values, varies)[kept]]))
            parcels += height * width
        if chosen.any():
            rows, columns = np.nonzero(chosen)
            down, right = rows - rows.min(), columns - columns.min()
            window = part(grids[scene], top + rows.min(), left + columns.min(), down.max() + 1, right.max() + 1)
            found_labels = {year: values[chosen] for year, values in codes.items()}
            drawn.append(Drawn(scene, window, down * window.width + right, found_labels, names[chosen]))
    return Draw(drawn, _connected(links, [each.names for each in drawn]), {} if regress else dict(totals))


def _labelled_blocks(
    grids: Sequence[GeoBox], labels: Sequence[YearlyLabels], sides: Sequence[int]
) -> Iterator[tuple[int, int, int, dict[int | None, np.ndarray]]]:
    """Scene, top, left and each year's labels, with one more row and column."""
    for scene, (grid, own, side) in enumerate(zip(grids, labels, sides, strict=True)):
        for top, left, block in blocks(grid, side):
            wider = block.expand((block.height + 1, block.width + 1))
            codes = {year: each.read(wider) for year, each in own.items() if overlap(each.grid, block)}
            if codes := {year: values for year, values in codes.items() if not np.isnan(values[:-1, :-1]).all()}:
                yield scene, top, left, codes


def _kinds(labels: np.ndarray, regress: bool) -> np.ndarray:
    return np.zeros(len(labels), np.int64) if regress else labels.astype(np.int64)


def _cap(counts: np.ndarray, most: int) -> float:
    """The most of any class, so that all together are `most`."""
    ordered = np.sort(counts)
    rooms = (most - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return float(rooms[ordered > rooms][0]) if (ordered > rooms).any() else math.inf


def _patches(labels: np.ndarray, varies: bool) -> np.ndarray:
    """A number for each run of neighbours with one label or, if it `varies`, with any."""
    labels = np.where(np.isnan(labels), np.nan, 0) if varies else labels
    numbers = np.arange(labels.size).reshape(labels.shape)
    below, beside = numbers[:-1][labels[:-1] == labels[1:]], numbers[:, :-1][labels[:, :-1] == labels[:, 1:]]
    pairs = np.concatenate([below, beside]), np.concatenate([below + labels.shape[1], beside + 1])
    return components(*pairs, labels.size).reshape(labels.shape)


def _connected(links: list[np.ndarray], pixels: list[np.ndarray]) -> np.ndarray:
    if not pixels:
        return np.zeros(0, np.int64)
    nodes, ends = np.unique(np.concatenate(links, axis=1), return_inverse=True)
    return components(ends[0], ends[1], len(nodes))[nodes.searchsorted(np.concatenate(pixels))]


def components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` things, shared by those that the pairs link."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
