"""Training losses."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Float, Int


def segmentation_loss(
    scores: Float[Tensor, "batch class row column"], targets: Int[Tensor, "batch row column"], dice_weight: float
) -> Tensor:
    """Cross-entropy plus the soft Dice loss of the classes in the batch. Negative targets are ignored."""
    labelled = (targets >= 0)[:, None]
    truth = torch.zeros_like(scores).scatter(1, targets.clamp(min=0)[:, None], 1) * labelled
    log_chances = scores.log_softmax(dim=1)
    cross_entropy = -(log_chances * truth).sum() / labelled.sum().clamp(min=1)
    if not dice_weight:
        return cross_entropy

    chances, over = log_chances.exp() * labelled, (0, 2, 3)
    dice = 2 * (chances * truth).sum(over) / ((chances + truth).sum(over) + 1)
    present = truth.sum(over) > 0
    return cross_entropy + dice_weight * ((1 - dice) * present).sum() / present.sum().clamp(min=1)


def focal_loss(
    scores: Float[Tensor, "*path batch class"],
    targets: Int[Tensor, " batch"],
    gamma: float,
    weights: Float[Tensor, " class"],
) -> Tensor:
    """Cross-entropy that counts a sample less the better it is known. Paths add up."""
    log_chances = scores.float().log_softmax(dim=-1)[..., torch.arange(len(targets)), targets]
    doubt = (1 - log_chances.exp()).clamp(min=1e-6)
    return -(weights[targets] * doubt**gamma * log_chances).mean(dim=-1).sum()
