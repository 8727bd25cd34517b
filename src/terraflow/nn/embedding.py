"""From one modality's pixels, or its token ids, to features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from einops import rearrange, reduce
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

TABLE_SIDE = 14


def position_table(width: int) -> Float[Tensor, "width row column"]:
    """TerraMind's fixed sines and cosines of a patch's row and column."""
    rates = 10_000.0 ** (-torch.arange(width // 4) / (width // 4))
    angles = rates[:, None] * torch.arange(TABLE_SIDE)
    waves = torch.cat([angles.sin(), angles.cos()])
    return torch.cat(torch.broadcast_tensors(waves[:, :, None], waves[:, None, :]))


def positions_of(table: Float[Tensor, "width row column"], rows: int, columns: int) -> Float[Tensor, "patch width"]:
    """A table is stretched to fit any window."""
    return rearrange(functional.interpolate(table[None], (rows, columns), mode="bicubic"), "1 width r k -> (r k) width")


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        bound = (channels * PATCH**2) ** -0.5
        self.weight = nn.Parameter(torch.empty(width, channels, PATCH, PATCH).uniform_(-bound, bound))
        self.modality = nn.Parameter(0.02 * torch.randn(width))
        self.positions = nn.Buffer(position_table(width))

    def forward(
        self, series: Series
    ) -> tuple[Float[Tensor, "batch time patch width"], Bool[Tensor, "batch time patch"]]:
        """The tokens, and which of them hold at least one valid pixel."""
        batch, time, _, rows, columns = series.values.shape
        patches = rearrange(series.values, "b t c (r y) (k x) -> b t (r k) c (y x)", y=PATCH, x=PATCH)
        observed = torch.ones(patches.shape[:3], dtype=torch.bool, device=patches.device)
        if series.valid is not None and not series.valid.all():
            valid = series.valid if series.valid.ndim == 4 else series.valid[..., None, None]
            valid = valid.bool().expand(batch, time, rows, columns)
            valid = rearrange(valid, "b t (r y) (k x) -> b t (r k) 1 (y x)", y=PATCH, x=PATCH)
            patches = fill_gaps(patches, valid)
            observed = reduce(valid, "b t p 1 pixel -> b t p", "any")
        offsets = positions_of(self.positions, rows // PATCH, columns // PATCH) + self.modality
        return self.content(patches) + offsets, observed

    def content(self, patches: Float[Tensor, "... channel pixel"]) -> Float[Tensor, "... width"]:
        return functional.linear(patches.flatten(-2), self.weight.flatten(1))


class TokenEmbedding(nn.Module):
    """A vocabulary's ids as inputs, and its head. Both sides of the network share `modality`."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.head = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.modality = nn.Parameter(0.02 * torch.randn(width))
        self.positions = nn.Buffer(position_table(width))

    def content(self, ids: Int[Tensor, " token"]) -> Float[Tensor, "token width"]:
        return functional.embedding(ids, self.weight)


def fill_gaps(patches: Float[Tensor, "... channel pixel"], valid: Bool[Tensor, "... 1 pixel"]) -> Tensor:
    """Give missing pixels their patch's mean, so that the edge of a cloud is no edge on the ground."""
    total = torch.where(valid, patches, 0).sum(dim=-1, keepdim=True)
    return torch.where(valid, patches, total / valid.sum(dim=-1, keepdim=True).clamp(min=1))
