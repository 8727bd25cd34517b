"""Batch normalisation for windows that are only partly labelled.

With statistics over all pixels, a network gains confidence at labelled pixels by driving unlabelled ones to extremes,
and then maps nonsense just beyond its labels. Statistics over the labelled pixels leave it nothing to gain there.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from jaxtyping import Bool

FEWEST_SAMPLES = 8


class BatchNorm(nn.BatchNorm2d):
    labelled: Tensor | None = None

    def forward(self, features: Tensor) -> Tensor:
        if self.labelled is None:
            return super().forward(features)
        cells = functional.avg_pool2d(self.labelled, self.labelled.shape[-1] // features.shape[-1]) > 0
        samples = features.movedim(1, -1)[cells].float()
        if len(samples) < FEWEST_SAMPLES:
            return super().forward(features)
        functional.batch_norm(samples.detach(), self.running_mean, self.running_var, training=True)
        mean = samples.mean(dim=0)
        scale = self.weight * ((samples - mean).square().mean(dim=0) + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return torch.addcmul(shift[:, None, None], features, scale[:, None, None]).to(features.dtype)


@contextmanager
def statistics_from(network: nn.Module, labelled: Bool[Tensor, "batch row column"]) -> Iterator[None]:
    norms = [] if labelled.all() else [module for module in network.modules() if isinstance(module, BatchNorm)]
    for norm in norms:
        norm.labelled = labelled.float()
    try:
        yield
    finally:
        for norm in norms:
            norm.labelled = None
