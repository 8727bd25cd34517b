"""Every image of a batch as tokens, and the ways to use fewer of them (TerraFlow, section 5.2)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

Subsampling = Literal["patch", "image"]

GOLDEN_RATIO = 0.6180339887


@dataclass(frozen=True)
class Selection:
    quota: Mapping[str, int] | None = None  # of each modality's tokens at a patch
    share: float = 1
    unit: Subsampling = "patch"


@dataclass(frozen=True)
class Tokens:
    """An image is one modality on one date, or with a quota a mosaic of its dates. They run modality by modality."""

    features: Float[Tensor, "batch image patch width"]
    valid: Bool[Tensor, "batch image patch"]
    days: Float[Tensor, "batch image patch"]  # since the sample's first observation
    age: Int[Tensor, "batch image"]  # how many later images of its modality were observed
    static: Bool[Tensor, " image"]
    spans: dict[str, slice]  # each modality's images


def subsample(tokens: Tokens, unit: Subsampling, share: float) -> Tokens:
    """Keep a random share of the images, drawn once per sample or anew for each patch. At least one stays."""
    candidates = tokens.valid if unit == "patch" else tokens.valid.any(dim=2, keepdim=True)
    lots = torch.rand(candidates.shape, device=candidates.device).masked_fill(~candidates, 2)
    rank = lots.argsort(dim=1).argsort(dim=1)
    quota = (share * candidates.sum(dim=1, keepdim=True)).round().clamp(min=1)
    return replace(tokens, valid=tokens.valid & (rank < quota))


def spread_over_dates(
    observed: Bool[Tensor, "batch time patch"], count: int, at_random: bool
) -> tuple[Int[Tensor, "batch count patch"], Bool[Tensor, "batch count patch"]]:
    """Each patch's choice of images, evenly spread over those that saw it, and which choices are real.

    Neighbours start at different points, so that a few patches see all dates between them.
    """
    starts = torch.arange(observed.shape[2], device=observed.device) * GOLDEN_RATIO
    if at_random:
        starts = starts + torch.rand(len(observed), 1, 1, device=observed.device)
    so_far, choices = observed.cumsum(dim=1), torch.arange(count, device=observed.device)[:, None]
    total = so_far[:, -1:]
    lengths = total.clamp(min=count)
    ranks = (choices * lengths + (starts % 1 * lengths).long()) // count
    images = (so_far[:, None] <= ranks[:, :, None]).sum(dim=2)
    return images * (real := ranks < total), real
