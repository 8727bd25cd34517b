"""A light path at full resolution beside the encoder. It reads every clear date, at a cost that is linear in them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.batch_norm import BatchNorm
from terraflow.nn.course import Slots, course

if TYPE_CHECKING:
    from jaxtyping import Float

OWN, FINE = 32, 16  # features of a pixel alone, and of a pixel against its window
CONTEXT = (32, 48, 64)  # at a quarter, an eighth and a sixteenth of the resolution
LEAST_SPREAD = 0.2  # or a blank window's noise would become contrast


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), BatchNorm(outputs), nn.ReLU())


class Reader(nn.Module):
    """The weights on one modality's slots. The fine features also see each value's contrast to its window."""

    def __init__(self, channels: int, slots: Slots, modalities: int) -> None:
        super().__init__()
        count = slots if isinstance(slots, int) else len(slots)
        spread = (3 * count * channels * modalities) ** -0.5
        self.values = nn.Parameter(spread * torch.randn(OWN + FINE, count, channels))
        self.contrasts = nn.Parameter(spread * torch.randn(FINE, count, channels))
        self.presence = nn.Parameter(torch.zeros(OWN + FINE, count))

    def forward(
        self, values: Float[Tensor, "batch slot channel pixel"], present: Float[Tensor, "batch slot 1 pixel"]
    ) -> Float[Tensor, "batch feature input"]:
        """The inputs are the values, and then whether each slot has any."""
        pixels = present.sum(dim=3).clamp(min=1)
        mean = values.sum(dim=3) / pixels
        # From centred values, or bfloat16 would lose the spread of a uniform window.
        spread = torch.linalg.vector_norm(values - mean[..., None] * present, dim=3) / pixels.sqrt()
        # Standardising by the window is linear, so it is done to the weights and not to every pixel.
        gains = self.contrasts / (spread[:, None] + LEAST_SPREAD)
        gains = functional.pad(gains, (0, 0, 0, 0, OWN, 0))
        return torch.cat([(self.values + gains).flatten(2), self.presence - (gains * mean[:, None]).sum(dim=3)], dim=2)


class DetailPath(nn.Module):
    """Two answers: from each pixel alone, which few labels can teach, and from a small U-Net over the pixels."""

    def __init__(self, channels: Mapping[str, int], slots: Mapping[str, Slots], extra: int, outputs: int) -> None:
        """`extra` is the width of other features, at half the resolution."""
        super().__init__()
        self.readers = nn.ModuleList(Reader(count, slots[name], len(channels)) for name, count in channels.items())
        self.extra = nn.Conv2d(extra, OWN + FINE, 1) if extra else None
        self.bias = nn.Parameter(torch.zeros(OWN + FINE))
        self.texture = nn.Conv2d(FINE, FINE, 3, padding=1)
        self.down = nn.ModuleList(_convolution(*pair) for pair in pairwise((OWN + FINE, *CONTEXT)))
        self.up = nn.ModuleList(_convolution(below + skip, skip) for below, skip in pairwise(CONTEXT[::-1]))
        self.to_fine = nn.Conv2d(CONTEXT[0], FINE, 1)
        self.own_head = nn.Linear(OWN, outputs)
        # One for this path, and one that sharpens the decoder's scores.
        self.fine_heads = nn.Linear(FINE, 2 * outputs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The two answers, and the decoder's details and context."""
        own, fine, context = self.features(*tensors)
        local, details = self.fine_heads(fine.movedim(1, 3)).movedim(3, 1).chunk(2, dim=1)
        return self.own_head(own.movedim(1, 3)).movedim(3, 1), local, details, context

    def features(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """It takes each modality's `course_arguments`, and then any extra features."""
        courses = [course(*tensors[3 * number : 3 * number + 3]) for number in range(len(self.readers))]
        inputs = torch.cat([part.flatten(1, 2) for pair in courses for part in pair], dim=1).transpose(1, 2)
        weights = torch.cat(
            [reader(*pair) for reader, pair in zip(self.readers, courses, strict=True)], dim=2
        ).transpose(1, 2)
        extra = self.extra(tensors[-1]) if self.extra else None

        def read(part: slice) -> Tensor:
            summed = torch.baddbmm(self.bias[part], inputs, weights[..., part])
            planes: Tensor = summed.unflatten(1, tensors[0].shape[3:]).movedim(3, 1)
            return (
                planes if extra is None else planes + functional.interpolate(extra[:, part], scale_factor=2.0)
            ).relu()

        own, fine = read(slice(OWN)), self.texture(read(slice(OWN, None))).relu()
        context = self._context(torch.cat([functional.avg_pool2d(each, 4) for each in (own, fine)], dim=1))
        around = functional.interpolate(self.to_fine(context), scale_factor=4.0, mode="bilinear")
        return own, (fine + around).relu(), context

    def _context(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.down:
            skips.append(features := stage(functional.avg_pool2d(features, 2) if skips else features))
        for stage, skip in zip(self.up, skips[-2::-1], strict=True):
            features = stage(torch.cat([functional.interpolate(features, scale_factor=2.0), skip], dim=1))
        return features
