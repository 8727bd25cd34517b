"""Encode a place's earlier predictions (the crop paper, section 2A). The first year is the latest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, cast

import torch
from torch import Tensor, nn

from terraflow.nn.sizes import Size
from terraflow.nn.transformer import Transformer

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

NO_DATA, MASKED, FIRST_CLASS = 0, 1, 2
HISTORIES_CUT, YEARS_DROPPED = 0.2, 0.05
SIZE = Size(32, 1, 64, gated=False, decoder_widths=(), head_size=16)

# The raw ones are the paper's ablations: the latest year's numbers, or every year's.
Encoding = Literal["embeddings", "series", "scalars"]


def sinusoids(length: int, width: int) -> Float[Tensor, "length width"]:
    angles = torch.arange(length)[:, None] * 100.0 ** (-torch.arange(0, width, 2) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def persistence(tokens: Int[Tensor, "batch year"]) -> Float[Tensor, "batch 2"]:
    """Crop stability, and the years since a change as a share of the history. Both go by the latest entry."""
    known = (tokens != NO_DATA).float()
    latest = (tokens * known * (known.cumsum(dim=1) == 1)).sum(dim=1, keepdim=True)
    same = known * (tokens == latest)
    unchanged = (known - same).cumsum(dim=1) == 0
    return torch.stack([same.sum(dim=1) / known.sum(dim=1).clamp(min=1), (same * unchanged).mean(dim=1)], dim=1)


def forgotten_years(samples: int, years: int) -> Bool[Tensor, "batch year"]:
    """What to hide in training, so that a short history or one with gaps is nothing new."""
    kept = torch.where(torch.rand(samples, 1) < HISTORIES_CUT, torch.randint(years, (samples, 1)), years)
    return (torch.arange(years) >= kept) | (torch.rand(samples, years) < YEARS_DROPPED)


class HistoryEncoder(nn.Module):
    width = SIZE.width + 2

    def __init__(self, classes: int, years: int, encoding: Encoding, confidence: bool) -> None:
        super().__init__()
        self.tokens, self.confidence = FIRST_CLASS + classes, confidence
        self.raw_years = {"embeddings": 0, "series": years, "scalars": 1}[encoding]
        if self.raw_years:
            self.raw = nn.Linear(2 * self.raw_years, SIZE.width)
        else:
            self.embedding = nn.Embedding(self.tokens, SIZE.width)
            self.positions = nn.Parameter(sinusoids(years, SIZE.width))
            self.transformer = Transformer(SIZE, taps=(0,))

    def forward(self, tokens: Int[Tensor, "batch year"], confidence: Float[Tensor, "batch year"]) -> Tensor:
        confidence = (
            torch.where(tokens < FIRST_CLASS, 1, confidence) if self.confidence else torch.ones_like(confidence)
        )
        if self.raw_years:
            numbers = torch.stack([tokens / self.tokens, confidence], dim=2)
            return torch.cat([self.raw(numbers[:, : self.raw_years].flatten(1)), persistence(tokens)], dim=1)
        # Years without data are padding. With no other, they stand for a place without history.
        weights = (tokens != NO_DATA) + 1e-4
        entries = self.embedding(tokens) * confidence[..., None] + self.positions
        (years,) = self.transformer(entries, None, weights.log()[:, None, None])
        pooled = (years * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)
        return torch.cat([cast(Tensor, pooled), persistence(tokens)], dim=1)
