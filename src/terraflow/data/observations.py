"""The one shape of data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

DAY_ZERO = date(2000, 1, 1)


@dataclass(frozen=True)
class Observations:
    """One modality over one area, in physical units. Values are NaN wherever they are not valid."""

    values: Float[np.ndarray, "time channel row column"]
    valid: Bool[np.ndarray, "time row column"]
    days: Int[np.ndarray, " time"] | None  # since DAY_ZERO; None for a static layer
    bands: tuple[str, ...]

    def take(self, rows: slice | np.ndarray, columns: slice | np.ndarray) -> Observations:
        return replace(self, values=self.values[:, :, rows][..., columns], valid=self.valid[:, rows][..., columns])


Sample = dict[str, Observations]


def cut(sample: Sample, top: int, left: int, side: int) -> Sample:
    """A square of the sample, mirrored where it runs past the bottom or the right."""
    return {
        name: layer.take(_span(top, side, layer.valid.shape[1]), _span(left, side, layer.valid.shape[2]))
        for name, layer in sample.items()
    }


def turned(array: np.ndarray, turn: int) -> np.ndarray:
    """One of the eight ways to flip and transpose the last two axes."""
    return np.flip(array.mT if turn & 4 else array, tuple(axis for axis, bit in ((-2, 1), (-1, 2)) if turn & bit))


def turned_sample(sample: Sample, turn: int) -> Sample:
    return {
        name: replace(layer, values=turned(layer.values, turn), valid=turned(layer.valid, turn))
        for name, layer in sample.items()
    }


def _span(start: int, side: int, length: int) -> slice | np.ndarray:
    if start + side <= length:
        return slice(start, start + side)
    return np.pad(np.arange(start, length), (0, start + side - length), mode="symmetric")


def observed(sample: Sample) -> Bool[np.ndarray, "row column"]:
    """Pixels seen on at least one date. Terrain alone does not count, unless static layers are all there is."""
    layers = [layer for layer in sample.values() if layer.days is not None] or list(sample.values())
    return np.asarray(np.any([layer.valid.any(axis=0) for layer in layers], axis=0))
