"""From observations to network input: the one path that training and prediction share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from terraflow.data.observations import Observations, Sample
from terraflow.models.config import Modality, Trained
from terraflow.nn.embedding import fill_gaps
from terraflow.nn.history import NO_DATA
from terraflow.nn.segmenter import HISTORY
from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH

if TYPE_CHECKING:
    from jaxtyping import Float, Int

Inputs = dict[str, Series]

LEAST_RELIEF = 1  # metres, so that the noise of flat ground does not become mountains


def prepare(samples: Sequence[Sample], config: Trained) -> Inputs:
    """Standardise and batch windows of one size. Images without a valid pixel are dropped, short series padded.

    What is not valid is zero.
    """
    inputs = {}
    for name, modality in config.modalities.items():
        layers = {row: sample[name] for row, sample in enumerate(samples) if name in sample}
        if not layers:
            continue
        seen = {row: np.flatnonzero(layer.valid.any(axis=(1, 2))) for row, layer in layers.items()}
        length = max(1, *(len(steps) for steps in seen.values()))
        _, channels, height, width = next(iter(layers.values())).values.shape
        values = np.empty((len(samples), length, channels, height, width), np.float32)
        valid = np.zeros((len(samples), length, height, width), bool)
        days = np.zeros((len(samples), length), np.int64)
        for row, layer in layers.items():
            assert layer.bands == modality.bands
            steps = seen[row]
            images = slice(None) if len(steps) == len(layer.values) else steps
            _standardise(layer.values[images], modality, values[row, : len(steps)])
            valid[row, : len(steps)] = layer.valid[images]
            if layer.days is not None:
                days[row, : len(steps)] = layer.days[images]
        for image in zip(*np.nonzero(~valid.all(axis=(2, 3))), strict=True):
            np.copyto(values[image], 0, where=~valid[image])
        inputs[name] = Series(
            torch.from_numpy(values), None if modality.static else torch.from_numpy(days), torch.from_numpy(valid)
        )
    if config.history:
        blank = np.zeros((config.history.years, 2, height, width), np.float32)
        entries = np.stack([sample[HISTORY].values if HISTORY in sample else blank for sample in samples])
        entries[:, :, 0][np.isin(entries[:, :, 0], config.history.untrained)] = NO_DATA
        inputs[HISTORY] = Series(torch.from_numpy(entries), None)
    return inputs


def prepare_patches(
    layer: Observations, modality: Modality, images: Int[np.ndarray, " token"], patches: Int[np.ndarray, " token"]
) -> Float[torch.Tensor, "token channel pixel"]:
    """Standardise only these patches of a window. They are counted row by row."""
    count, channels, height, width = layer.values.shape
    grid = (height // PATCH, PATCH, width // PATCH, PATCH)
    rows, columns = np.divmod(patches, width // PATCH)
    chosen = layer.values.reshape(count, channels, *grid)[images, :, rows, :, columns]
    values = torch.empty(len(patches), channels, PATCH**2)
    _standardise(chosen, modality, values.numpy().reshape(chosen.shape))
    valid = layer.valid.reshape(count, *grid)[images, rows, :, columns].reshape(-1, 1, PATCH**2)
    if (gaps := np.flatnonzero(~valid.all(axis=(1, 2)))).size:
        values[gaps] = fill_gaps(values[gaps], torch.from_numpy(valid[gaps]))
    return values


def _standardise(values: Float[np.ndarray, "image channel row column"], modality: Modality, out: np.ndarray) -> None:
    mean, std = (np.array(numbers, np.float32)[:, None, None] for numbers in (modality.mean, modality.std))
    if modality.relative and len(values):
        mean, std = np.nanmean(values, axis=(2, 3), keepdims=True), np.nanstd(values, axis=(2, 3), keepdims=True)
        std += LEAST_RELIEF
    np.subtract(values, mean, out=out)
    out /= std


def on_device(inputs: Inputs, device: torch.device) -> Inputs:
    return {
        name: Series(values.to(device), *(None if tensor is None else tensor.to(device) for tensor in others))
        for name, (values, *others) in inputs.items()
    }
