"""From observations to network input: the one path that training and prediction share."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from terraflow.data.observations import Sample
from terraflow.models.config import Modality
from terraflow.nn.series import Series

Inputs = dict[str, Series]


def prepare(samples: Sequence[Sample], modalities: Mapping[str, Modality]) -> Inputs:
    """Standardise and batch windows of one size. Images without a valid pixel are dropped, short series padded."""
    inputs = {}
    for name, modality in modalities.items():
        layers = {row: sample[name] for row, sample in enumerate(samples) if name in sample}
        if not layers:
            continue
        seen = {row: np.flatnonzero(layer.valid.any(axis=(1, 2))) for row, layer in layers.items()}
        length = max(1, *(len(steps) for steps in seen.values()))
        _, channels, height, width = next(iter(layers.values())).values.shape
        values = np.zeros((len(samples), length, channels, height, width), np.float32)
        valid = np.zeros((len(samples), length, height, width), bool)
        days = np.zeros((len(samples), length), np.int64)
        mean, std = (np.array(numbers, np.float32)[:, None, None] for numbers in (modality.mean, modality.std))
        for row, layer in layers.items():
            assert layer.bands == modality.bands
            steps = seen[row]
            images = slice(None) if len(steps) == len(layer.values) else steps
            np.subtract(layer.values[images], mean, out=values[row, : len(steps)])
            valid[row, : len(steps)] = layer.valid[images]
            if layer.days is not None:
                days[row, : len(steps)] = layer.days[images]
        values /= std
        inputs[name] = Series(
            torch.from_numpy(values), None if modality.static else torch.from_numpy(days), torch.from_numpy(valid)
        )
    return inputs


def on_device(inputs: Inputs, device: torch.device) -> Inputs:
    return {
        name: Series(values.to(device), *(None if tensor is None else tensor.to(device) for tensor in others))
        for name, (values, *others) in inputs.items()
    }
