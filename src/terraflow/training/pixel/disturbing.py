"""Harden a batch against clouds, a missing sensor, a young season and a short history."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from terraflow.data.sensors import kind_of
from terraflow.models.past import Past
from terraflow.nn.history import NO_DATA, forgotten_years
from terraflow.training.pixel.plan import PixelPlan

MOST_STEPS_DROPPED = 0.4
SOURCES_DROPPED, SEASONS_CUT = 0.1, 0.2


def disturbed(batch: Mapping[str, Tensor], plan: PixelPlan) -> dict[str, Tensor]:
    samples, length = len(next(iter(batch.values()))), max(values.shape[1] for values in batch.values())
    ends = torch.where(torch.rand(samples, 1) < SEASONS_CUT, torch.randint(1, length + 1, (samples, 1)), length)
    result = {}
    for name, values in batch.items():
        steps, bands = values.shape[1:]
        gain, offset = plan.jitter * torch.randn(2, samples, 1, bands)
        if steps == 1 < length or kind_of(name) == "weather":
            offset = offset + plan.site_jitter * torch.randn_like(offset)
        gone = torch.rand(samples, 1) < SOURCES_DROPPED * (len(batch) > 1)
        if steps > 1:
            gone = gone | (torch.rand(samples, steps) < MOST_STEPS_DROPPED * torch.rand(samples, 1))
            gone |= torch.arange(steps) >= ends
        result[name] = torch.addcmul(offset, values, 1 + gain).masked_fill_(gone[..., None], torch.nan)
    return result


def shortened(past: Past) -> Past:
    return Past(np.where(forgotten_years(*past.tokens.shape).numpy(), NO_DATA, past.tokens), past.confidence)
