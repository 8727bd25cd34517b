"""The TerraFlow encoder: TerraMind, attending over every date and modality at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, cast

import torch
from einops import rearrange, repeat
from torch import Tensor, nn

from terraflow.nn.attention import SHUT_OUT, rotations
from terraflow.nn.embedding import PatchEmbedding
from terraflow.nn.series import Series
from terraflow.nn.sizes import Size
from terraflow.nn.tokens import Tokens
from terraflow.nn.transformer import Transformer

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

Fusion = Literal["early", "late"]


class Backbone(nn.Module):
    def __init__(self, size: Size, channels: Mapping[str, int], taps: Sequence[int], fusion: Fusion = "early") -> None:
        super().__init__()
        self.fusion = fusion
        # A list, because a ModuleDict would refuse modalities named "values", "train" or "s2.10m".
        self.modalities = list(channels)
        self.embeddings = nn.ModuleList(PatchEmbedding(count, size.width) for count in channels.values())
        self.transformer: nn.Module = Transformer(size, taps)

    def embedding(self, modality: str) -> PatchEmbedding:
        return cast(PatchEmbedding, self.embeddings[self.modalities.index(modality)])

    def tokenize(self, inputs: Mapping[str, Series]) -> Tokens:
        features, valid, days, ages, spans, start = [], [], [], [], {}, 0
        for name, series in inputs.items():
            embedded, observed = self.embedding(name)(series)
            seen = observed.any(dim=2)
            when = torch.zeros_like(seen) if series.days is None else series.days
            features.append(embedded)
            valid.append(observed)
            days.append(when.double())
            ages.append(torch.where(seen, -days[-1], torch.inf).argsort(dim=1, stable=True).argsort(dim=1))
            spans[name] = slice(start, start := start + seen.shape[1])
        all_valid = torch.cat(valid, dim=1)
        flags = [series.days is None for series in inputs.values() for _ in range(series.values.shape[1])]
        static = torch.tensor(flags, device=all_valid.device)
        elapsed = elapsed_days(torch.cat(days, dim=1), dated=all_valid.any(dim=2) & ~static)
        return Tokens(torch.cat(features, dim=1), all_valid, elapsed, torch.cat(ages, dim=1), static, spans)

    def encode(self, tokens: Tokens) -> list[Float[Tensor, "batch image patch width"]]:
        """The tapped blocks' output. Invalid tokens take no part, and come back as zeros."""
        batch, _, patches, width = tokens.features.shape
        features = tokens.features.flatten(1, 2)
        days = repeat(tokens.days * (self.fusion == "early"), "b i -> b (i p)", p=patches)
        if self.fusion == "early" and tokens.valid.all():
            return [layer.view_as(tokens.features) for layer in self.transformer(features, rotations(days))]

        members = tokens.valid.flatten(1)[:, None] if self.fusion == "early" else time_steps(tokens)
        longest = int(members.sum(dim=2).max().clamp(min=1))
        order = members.byte().argsort(dim=2, descending=True, stable=True)[..., :longest]
        filled = members.gather(2, order).flatten(0, 1)
        rows = (order + features.shape[1] * torch.arange(batch, device=order.device)[:, None, None]).flatten()
        packed = features.flatten(0, 1).index_select(0, rows).view(-1, longest, width)
        turn = rotations(days.flatten()[rows].view(-1, longest))
        # A mask rules out the fastest attention kernels, so there is one only where lengths differ.
        masks = [] if filled.all() else [SHUT_OUT * ~filled[:, None, None]]
        layers = self.transformer(packed, turn, *masks)

        # Late fusion encodes a static token once per time step: its copies are averaged.
        share = filled.flatten() / members.sum(dim=1).flatten()[rows].clamp(min=1)
        empty = features.new_zeros(batch * features.shape[1], width)
        return [
            empty.index_add(0, rows, layer.flatten(0, 1) * share[:, None].to(empty)).view_as(tokens.features)
            for layer in layers
        ]


def elapsed_days(
    days: Float[Tensor, "batch image"], dated: Bool[Tensor, "batch image"]
) -> Float[Tensor, "batch image"]:
    """Days since each sample's first observation. Images without a date take the sample's median one."""
    # Attention sees only differences, and small numbers keep the float32 angles exact.
    elapsed = days - torch.where(dated, days, torch.inf).amin(dim=1, keepdim=True)
    elapsed = torch.where(dated, elapsed, torch.nan).float()
    return torch.where(dated, elapsed, elapsed.nanquantile(0.5, dim=1, keepdim=True).nan_to_num())


def time_steps(tokens: Tokens) -> Bool[Tensor, "batch step token"]:
    """Late fusion's groups: every modality's latest image, then the one before, each with the static layers."""
    dated = tokens.valid.any(dim=2) & ~tokens.static
    steps = torch.arange(int((tokens.age * dated).max()) + 1, device=dated.device)[:, None]
    images = dated[:, None] & (tokens.age[:, None] == steps)
    images |= tokens.static & (images.any(dim=2, keepdim=True) | (steps == 0))
    return rearrange(images[..., None] & tokens.valid[:, None], "b s i p -> b s (i p)")
