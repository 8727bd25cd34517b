"""Finite scalar quantisation: a token id for each patch, and pixels back from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from terraflow.nn.embedding import positions_of
from terraflow.nn.sizes import PATCH, Size
from terraflow.nn.transformer import Block, Norm

if TYPE_CHECKING:
    from jaxtyping import Float, Int

PUBLISHED_SIZE = Size(768, 12, 3072, gated=False, decoder_widths=())
OWN_SIZE = Size(128, 1, 256, gated=False, decoder_widths=())
TABLE_SIDE = 16


def all_codes(levels: Sequence[int]) -> Float[Tensor, "id digit"]:
    """Each id's digits, scaled to lie from -1 to 1. The first digit runs fastest."""
    return torch.cartesian_prod(*(torch.linspace(-1, 1, count) for count in reversed(levels))).flip(1)


class Tokenizer(nn.Module):
    """The encoding half of TerraMind's tokenizers. It attends over the whole window, so ids hold for one view only."""

    def __init__(self, size: Size, channels: int, levels: Sequence[int]) -> None:
        super().__init__()
        self.levels = tuple(levels)
        self.proj = nn.Linear(channels * PATCH**2, size.width)
        self.positions = nn.Parameter(0.02 * torch.randn(size.width, TABLE_SIDE, TABLE_SIDE))
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.depth))
        self.post = nn.Sequential(
            Norm(size.width), nn.Linear(size.width, size.hidden), nn.Tanh(), nn.Linear(size.hidden, size.width)
        )
        self.digits = nn.Linear(size.width, len(levels))

    def forward(self, patches: Float[Tensor, "image patch channel pixel"]) -> Float[Tensor, "image patch digit"]:
        """The rounded codes, as in `all_codes`. Gradients pass the rounding unchanged."""
        highest = torch.tensor(self.levels, device=patches.device) - 1
        digits = self._unrounded(patches) * highest
        return 2 * (digits + (digits.round() - digits).detach()) / highest - 1

    def ids(self, patches: Float[Tensor, "image patch channel pixel"]) -> Int[Tensor, "image patch"]:
        levels = torch.tensor(self.levels, device=patches.device)
        digits = (self._unrounded(patches) * (levels - 1)).round().long()
        return (digits * (levels.cumprod(0) // levels)).sum(dim=-1)

    def _unrounded(self, patches: Tensor) -> Tensor:
        side = math.isqrt(patches.shape[1])
        tokens = self.proj(patches.flatten(2)) + positions_of(self.positions, side, side)
        for block in self.blocks:
            tokens = block(tokens, None, None)
        return cast(Tensor, self.digits(tokens + self.post(tokens)).sigmoid())


class Painter(nn.Module):
    """A small decoder that paints each patch from its code alone."""

    def __init__(self, channels: int, levels: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(len(levels), OWN_SIZE.hidden),
            nn.GELU(),
            nn.Linear(OWN_SIZE.hidden, OWN_SIZE.width),
            nn.GELU(),
            nn.Linear(OWN_SIZE.width, channels * PATCH**2),
        )

    def forward(self, codes: Float[Tensor, "... digit"]) -> Float[Tensor, "... channel pixel"]:
        return cast(Tensor, self.layers(codes).unflatten(-1, (-1, PATCH**2)))
