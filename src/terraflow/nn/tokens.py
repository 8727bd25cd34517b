"""Every image of a batch as tokens, and the ways to train on fewer of them (TerraFlow, section 5.2)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

Subsampling = Literal["patch", "image"]


@dataclass(frozen=True)
class Tokens:
    """An image is one modality on one date. Images run modality by modality."""

    features: Float[Tensor, "batch image patch width"]
    valid: Bool[Tensor, "batch image patch"]
    days: Float[Tensor, "batch image"]  # since the sample's first observation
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
