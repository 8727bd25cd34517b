"""Folds of whole places, parcels and blocks of ground."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from terraflow.errors import UserError
from terraflow.training.pixel.drawing import components
from terraflow.training.pixel.samples import TrainingSamples

BLOCKS_PER_FOLD = 12
MOST_SAMPLES_BALANCED = 100_000


def assign_folds(samples: TrainingSamples, strata: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sample's fold. `strata` are classes or ranges of values, and negative for samples without a label."""
    units = _units(samples, folds)
    labelled = np.flatnonzero(strata >= 0)
    few = np.random.default_rng(seed).permutation(labelled)[:MOST_SAMPLES_BALANCED]
    folds = min(folds, len(np.unique(units[few])), np.bincount(strata[few]).max())
    if folds < 2:
        raise UserError("The labels are too few to hold some out for validation. Label each class in several places.")
    of_unit = np.arange(units.max() + 1) % folds
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        splits = StratifiedGroupKFold(folds, shuffle=True, random_state=seed).split(few, strata[few], units[few])
        for fold, (_, held_out) in enumerate(splits):
            of_unit[units[few[held_out]]] = fold
    return np.asarray(of_unit[units])


def _units(samples: TrainingSamples, folds: int) -> np.ndarray:
    """Samples of one place, parcel or position go together, and with the block that the first of them lies in."""
    count, coordinates = len(samples.places), samples.coordinates
    shared = [samples.places, samples.parcels]
    located = coordinates is not None and bool(np.isfinite(coordinates).all())
    if not located:
        _, groups = np.unique(_linked(shared), return_inverse=True)
        return groups % (BLOCKS_PER_FOLD * folds)
    assert coordinates is not None
    positions = np.unique(coordinates @ [1, 1j], return_inverse=True)[1]
    groups = _linked([*shared, positions])
    # A forest, or parcels that chain up over the years, would fill a fold. Only blocks can divide them.
    too_large = (np.bincount(groups) > count / folds)[groups]
    groups = np.where(too_large, groups.max() + 1 + _linked([samples.places, positions]), groups)
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(_blocks(coordinates[firsts], BLOCKS_PER_FOLD * folds)[groups])


def _linked(numbers: list[np.ndarray]) -> np.ndarray:
    """A number for each sample, shared by those that share any of these."""
    count = len(numbers[0])
    firsts = [first[inverse] for _, first, inverse in (np.unique(each, True, True) for each in numbers)]
    return components(
        np.tile(np.arange(count, dtype=np.int32), len(numbers)), np.concatenate(firsts).astype(np.int32), count
    )


def _blocks(coordinates: np.ndarray, wanted: int) -> np.ndarray:
    """Each point's square: the largest of which enough are occupied."""
    offsets = (coordinates - coordinates.min(axis=0)) * [np.cos(np.radians(coordinates[:, 1].mean())), 1]
    for across in 1.5 ** np.arange(3, 45):
        cells = np.floor(offsets / max(offsets.max(), 1e-9) * across) @ [1, np.ceil(across) + 1]
        occupied, blocks = np.unique(cells, return_inverse=True)
        if len(occupied) >= min(wanted, len(coordinates)):
            break
    return np.asarray(blocks)
