"""A light path beside the encoder, which reads each pixel's course through the year."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import torch
from einops import einsum
from torch import Tensor, nn

from terraflow.nn.series import Series

if TYPE_CHECKING:
    from jaxtyping import Float

YEAR, REACH = 365.25, 10  # days
KNOTS = 24
# Weeks from any observation, a knot fades to the band's mean.
PRIOR = 0.01
HIDDEN = 64


class SeasonalPath(nn.Module):
    """A mean over dates forgets when a field was green. This smooths each pixel onto fixed days of the year instead."""

    def __init__(self, channels: Mapping[str, int], outputs: int) -> None:
        super().__init__()
        self.modalities = list(channels)
        self.layers = nn.ModuleList(nn.Linear(KNOTS * count, HIDDEN, bias=False) for count in channels.values())
        self.bias = nn.Parameter(torch.zeros(HIDDEN))
        self.head = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(HIDDEN, outputs))

    def forward(self, inputs: Mapping[str, Series]) -> Float[Tensor, "#batch output #row #column"]:
        """A modality that is absent counts as one that was never seen clear."""
        pairs = zip(self.modalities, self.layers, strict=True)
        parts = (layer(smoothed(inputs[name])) for name, layer in pairs if name in inputs)
        return cast(Tensor, self.head(sum(parts, self.bias.view(1, 1, 1, -1))).movedim(-1, 1).float())


def smoothed(series: Series) -> Float[Tensor, "batch row column knot*channel"]:
    """`days` must count from a 1 January, and `valid` be given by pixel."""
    values, days, valid = series
    assert days is not None
    assert valid is not None
    gaps = (days[..., None] - torch.arange(KNOTS, device=days.device) * YEAR / KNOTS + YEAR / 2) % YEAR - YEAR / 2
    weights = (-gaps.abs() / REACH).exp()
    sums = einsum(weights, torch.where(valid[:, :, None], values, 0), "b t k, b t c y x -> b y x k c")
    totals = einsum(weights, valid.to(weights), "b t k, b t y x -> b y x k")
    return (sums / (totals[..., None] + PRIOR)).flatten(3)
