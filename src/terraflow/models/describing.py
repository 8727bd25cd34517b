"""A modality's description, from a sample of its training values."""

from collections.abc import Collection, Mapping

import numpy as np

from terraflow.data.sensors import unit_of
from terraflow.models.config import Familiar, Modality


def describe_modality(
    name: str,
    bands: tuple[str, ...],
    values: np.ndarray,
    months: Collection[int],
    static: bool,
    known: Mapping[str, tuple[float, float]],
) -> Modality:
    """`values` has a column per band. A band keeps its `known` mean and spread."""
    means, spreads = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    # A constant band has nothing to scale.
    spreads = np.where(spreads > 1e-6 * np.abs(means), spreads, np.maximum(np.abs(means), 1))
    measured = zip(bands, means.tolist(), spreads.tolist(), strict=True)
    mean, std = zip(*(known.get(band, (mean, std)) for band, mean, std in measured), strict=True)
    low, middle, high = np.percentile(values, [1, 50, 99], axis=0).tolist()
    familiar = Familiar(low=low, middle=middle, high=high, months=tuple(sorted(months)))
    return Modality(bands=bands, unit=unit_of(name), mean=mean, std=std, static=static, familiar=familiar)
