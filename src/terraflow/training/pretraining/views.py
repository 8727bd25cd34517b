"""The fixed crops and flips of a place that tokens are computed for."""

from typing import NamedTuple

import numpy as np

from terraflow.data.observations import Observations, Sample, cut, turned_sample
from terraflow.nn.sizes import PATCH

# A patch that is mostly hidden says too little to be an input, or to be predicted.
LEAST_CLEAR = 0.5


class View(NamedTuple):
    top: int
    left: int
    turn: int

    def of(self, place: Sample, window: int) -> Sample:
        return turned_sample(cut(place, self.top, self.left, window), self.turn)


def draw_views(place: Sample, window: int, per_window: int, random: np.random.Generator) -> list[View]:
    """`per_window` of them for each window's worth of area."""
    shape = np.array(next(iter(place.values())).valid.shape[1:])
    count = per_window * max(int(shape.prod()) // window**2, 1)
    corners = random.integers(np.maximum(shape - window, 0) + 1, size=(count, 2))
    turns = np.resize(random.permutation(8), count)
    return [View(top, left, turn) for (top, left), turn in zip(corners.tolist(), turns.tolist(), strict=True)]


def clear_patches(layer: Observations) -> np.ndarray:
    """By image and patch."""
    images, side = len(layer.valid), layer.valid.shape[1] // PATCH
    clear = layer.valid.reshape(images, side, PATCH, side, PATCH).sum(axis=(2, 4))
    return np.asarray(clear.reshape(images, -1) >= LEAST_CLEAR * PATCH**2)
