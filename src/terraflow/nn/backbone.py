"""The TerraFlow encoder: TerraMind, attending over every date and modality at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, cast

import torch
from einops import rearrange
from torch import Tensor, nn

from terraflow.nn.attention import SHUT_OUT, rotations
from terraflow.nn.embedding import PatchEmbedding, observed_patches
from terraflow.nn.series import Series
from terraflow.nn.sizes import Size
from terraflow.nn.tokens import Tokens, spread_over_dates
from terraflow.nn.transformer import Transformer

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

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

    def tokenize(
        self, inputs: Mapping[str, Series], quota: Mapping[str, int] | None = None, at_random: bool = False
    ) -> Tokens:
        """A `quota` limits each modality's tokens at a patch. It suits early fusion with mean pooling only."""
        observed = {name: observed_patches(series) for name, series in inputs.items()}
        seen = [each.any(dim=2) for each in observed.values()]
        static = [
            torch.full_like(own[0], series.days is None) for own, series in zip(seen, inputs.values(), strict=True)
        ]
        days = [
            (own if each.days is None else each.days).double() for own, each in zip(seen, inputs.values(), strict=True)
        ]
        elapsed = elapsed_days(torch.cat(days, dim=1), dated=torch.cat(seen, dim=1) & ~torch.cat(static))

        parts, spans, start = [], {}, 0
        by_modality = zip(inputs, elapsed.split([own.shape[1] for own in seen], dim=1), static, strict=True)
        for name, when, flags in by_modality:
            images, valid, dates = None, observed[name], when[..., None].expand_as(observed[name])
            if quota and name in quota:
                images, valid = spread_over_dates(valid, quota[name], at_random)
                dates, flags = dates.gather(1, images), flags[:1].expand(quota[name])
            age = _ages(dates[..., 0], valid.any(dim=2))
            parts.append((self.embedding(name)(inputs[name], images), valid, dates, age, flags[None]))
            spans[name] = slice(start, start := start + valid.shape[1])
        features, valid, dates, age, flags = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
        return Tokens(features, valid, dates, age, flags[0], spans)

    def encode(self, tokens: Tokens) -> list[Float[Tensor, "batch image patch width"]]:
        """The tapped blocks' output. Invalid tokens take no part, and come back as zeros."""
        batch, *_, width = tokens.features.shape
        features = tokens.features.flatten(1, 2)
        days = tokens.days.flatten(1) * (self.fusion == "early")
        if torch.compiler.is_exporting():
            # An exported graph can't leave tokens out by their values, so it masks them.
            layers = self.transformer(features, rotations(days), SHUT_OUT * ~tokens.valid.flatten(1)[:, None, None])
            return [layer.view_as(tokens.features) * tokens.valid[..., None] for layer in layers]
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
    ordered, count = torch.where(dated, elapsed, torch.inf).sort(dim=1).values, dated.sum(dim=1, keepdim=True)
    median = (ordered.gather(1, (count - 1).clamp(min=0) // 2) + ordered.gather(1, count // 2)) / 2
    return torch.where(dated, elapsed, torch.where(count > 0, median, 0)).float()


def _ages(days: Float[Tensor, "batch image"], seen: Bool[Tensor, "batch image"]) -> Int[Tensor, "batch image"]:
    """Unseen images come last, and those of one day in their order."""
    keys, order = torch.where(seen, -days, torch.inf), torch.arange(days.shape[1], device=days.device)
    others, own = keys[:, None], keys[..., None]
    return ((others < own) | ((others == own) & (order < order[:, None]))).sum(dim=2)


def time_steps(tokens: Tokens) -> Bool[Tensor, "batch step token"]:
    """Late fusion's groups: every modality's latest image, then the one before, each with the static layers."""
    dated = tokens.valid.any(dim=2) & ~tokens.static
    steps = torch.arange(int((tokens.age * dated).max()) + 1, device=dated.device)[:, None]
    images = dated[:, None] & (tokens.age[:, None] == steps)
    images |= tokens.static & (images.any(dim=2, keepdim=True) | (steps == 0))
    return rearrange(images[..., None] & tokens.valid[:, None], "b s i p -> b s (i p)")
