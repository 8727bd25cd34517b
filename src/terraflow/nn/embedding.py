"""From one modality's pixels, or its token ids, to features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int, Shaped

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
        self, series: Series, images: Int[Tensor, "batch image patch"] | None = None
    ) -> Float[Tensor, "batch image patch width"]:
        """The tokens of every image, or at each patch of the chosen `images`."""
        patches, valid = _patches(series.values, images), _patches(valid_pixels(series)[:, :, None], images)
        if torch.compiler.is_exporting() or not valid.all():
            patches = fill_gaps(patches, valid)
        rows, columns = series.values.shape[3:]
        return self.content(patches) + (positions_of(self.positions, rows // PATCH, columns // PATCH) + self.modality)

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


def valid_pixels(series: Series) -> Bool[Tensor, "batch time row column"]:
    valid = series.values.new_ones(series.values.shape[:2]) if series.valid is None else series.valid
    return (valid if valid.ndim == 4 else valid[..., None, None]).bool().expand_as(series.values[:, :, 0])


def observed_patches(series: Series) -> Bool[Tensor, "batch time patch"]:
    """Those that hold at least one valid pixel."""
    rows = valid_pixels(series).byte().unflatten(2, (-1, PATCH)).amax(dim=3)
    return torch.amax(rows.unflatten(3, (-1, PATCH)), dim=4).flatten(2).bool()


def _patches(
    values: Shaped[Tensor, "batch time channel row column"], images: Int[Tensor, "batch image patch"] | None
) -> Shaped[Tensor, "batch image patch channel pixel"]:
    if images is None:
        cells: Tensor = values.unflatten(4, (-1, PATCH)).unflatten(3, (-1, PATCH))
        return cells.permute(0, 1, 3, 5, 2, 4, 6).flatten(5).flatten(2, 3)
    # Whole lines of a patch are copied at once, which is ten times as fast as indexing pixels.
    batch, time, channels, rows, columns = values.shape
    lines = torch.arange(channels * rows * columns // PATCH, device=images.device).view(
        channels, -1, PATCH, columns // PATCH
    )
    firsts = (images + time * torch.arange(batch, device=images.device)[:, None, None]) * lines.numel()
    wanted = firsts[..., None] + lines.permute(1, 3, 0, 2).reshape(-1, channels * PATCH)
    return values.reshape(-1, PATCH).index_select(0, wanted.flatten()).view(*images.shape, channels, PATCH**2)
