"""Hold out whole scenes or spatial blocks for validation, never single pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox
from scipy.sparse import csr_array

from terraflow.data.grid import find_places
from terraflow.data.labels.index import CELL, LabelIndex
from terraflow.data.scene import Scene
from terraflow.errors import UserError, listing

ENOUGH_SCENES = 5
ENOUGH_BLOCKS = 20
DRAWS = 200


@dataclass(frozen=True)
class Split:
    held_out: list[np.ndarray]  # for each scene, a flag for each entry of its label index
    method: str


def split_labels(grids: Sequence[GeoBox], indexes: Sequence[LabelIndex], share: float, seed: int) -> Split:
    """Hold out about `share` of each class's pixels, and never all of them."""
    classes, counts = _classes_and_counts(indexes)
    random = np.random.default_rng(seed)
    for units, method in _units(grids, indexes):
        if (chosen := _draw(units, classes, counts, share, random)) is not None:
            return Split(_by_scene(np.isin(units, chosen), indexes), f"{len(chosen)} of {units.max() + 1} {method}")
    raise _too_few()


def fold_labels(grids: Sequence[GeoBox], indexes: Sequence[LabelIndex], folds: int, seed: int) -> list[Split]:
    """Each label is held out once. Of many random deals, that which shares the classes out most evenly."""
    classes, counts = _classes_and_counts(indexes)
    random = np.random.default_rng(seed)
    for units, method in _units(grids, indexes):
        if (total := units.max() + 1) >= folds:
            shares = (counts / np.bincount(classes, counts)[classes], (units, classes))
            by_unit, deals = csr_array(shares), [random.permutation(total) % folds for _ in range(DRAWS)]
            best = min(deals, key=lambda deal: ((np.eye(folds)[deal].T @ by_unit) ** 2).sum())
            return [
                Split(_by_scene(best[units] == fold, indexes), f"{(best == fold).sum()} of {total} {method}")
                for fold in range(folds)
            ]
    raise _too_few()


def _classes_and_counts(indexes: Sequence[LabelIndex]) -> tuple[np.ndarray, np.ndarray]:
    _, classes = np.unique(np.concatenate([index.codes for index in indexes]), return_inverse=True)
    return classes, np.concatenate([index.counts for index in indexes])


def _units(grids: Sequence[GeoBox], indexes: Sequence[LabelIndex]) -> Iterator[tuple[np.ndarray, str]]:
    """Each entry's scene if there are enough of them, and then its block."""
    # Scenes that overlap count as one: the same ground must not sit on both sides.
    places = find_places(grids)
    units = np.repeat(places, [len(index.codes) for index in indexes])
    if places.max() + 1 >= ENOUGH_SCENES:
        yield units, "scenes"
    references = [grids[int(np.argmax(places == place))] for place in places]
    units, side = _blocks(units, np.concatenate(list(map(_cells_on, references, grids, indexes))))
    yield units, f"blocks of {side * CELL} pixels"


def _by_scene(flags: np.ndarray, indexes: Sequence[LabelIndex]) -> list[np.ndarray]:
    return np.split(flags, np.cumsum([len(index.codes) for index in indexes])[:-1])


def _too_few() -> UserError:
    return UserError(
        "The labels are too few to hold some out for validation. "
        f"Label each class in at least two places, more than {CELL} pixels apart."
    )


def stated_split(scenes: Sequence[Scene], indexes: Sequence[LabelIndex], folders: Sequence[Path]) -> Split:
    """Hold out the scenes that are, or lie in, these folders."""
    stated = {folder.resolve() for folder in folders}
    flags = [bool(stated & {(path := scene.path.resolve()), *path.parents}) for scene in scenes]
    if all(flags) or not any(flags):
        raise UserError(
            f"{'All' if any(flags) else 'None'} of the labelled scenes lie in {listing(folders, 3)}, the config's "
            "`validation`. Give the training and the validation scenes as DATA, and name only the latter."
        )
    held_out = [np.full(len(index.codes), flag) for index, flag in zip(indexes, flags, strict=True)]
    return Split(held_out, f"the {sum(flags)} stated of {len(flags)} scenes")


def _cells_on(reference: GeoBox, grid: GeoBox, index: LabelIndex) -> np.ndarray:
    """The reference grid's cell under the centre of each entry."""
    assert grid.crs
    assert reference.crs
    ground = grid.affine @ ((index.columns + 0.5) * CELL, (index.rows + 0.5) * CELL)
    pixels = ~reference.affine @ grid.crs.transformer_to_crs(reference.crs)(*ground)
    return np.asarray(np.column_stack(pixels) // CELL, np.int64)


def _blocks(places: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, int]:
    """Each entry's block, and its side in cells: the largest that leaves enough blocks."""
    cells = cells - cells.min(axis=0)
    side = 1 << int(cells.max()).bit_length()
    while True:
        keys = (places, *(cells // side).T)
        _, units = np.unique(np.ravel_multi_index(keys, [key.max() + 1 for key in keys]), return_inverse=True)
        if units.max() + 1 >= max(ENOUGH_BLOCKS, 4 * (places.max() + 1)) or side == 1:
            return units, side
        side //= 2


def _draw(
    units: np.ndarray, classes: np.ndarray, counts: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray | None:
    """The best balanced of many random choices of units, or None if each would take a whole class from training."""
    pixels = csr_array((counts, (units, classes)))
    totals = pixels.sum(axis=0)
    # A unit that holds all of a class has to train.
    free = np.setdiff1d(units, units[pixels[units, classes] == totals[classes]])
    if not free.size:
        return None
    size = min(max(1, round(share * pixels.shape[0])), len(free))
    for amount in range(size, 0, -max(1, size // 8)):
        draws = [random.choice(free, amount, replace=False) for _ in range(DRAWS)]
        shares = np.array([pixels[draw].sum(axis=0) / totals for draw in draws])
        misfit = np.where((shares < 1).all(axis=1), ((shares - share) ** 2).sum(axis=1), np.inf)
        if np.isfinite(misfit.min()):
            return draws[int(misfit.argmin())]
    return None
