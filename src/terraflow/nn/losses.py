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

    chances, over = log_chances.exp() * labelled, (0, 2, 3)
    dice = 2 * (chances * truth).sum(over) / ((chances + truth).sum(over) + 1)
    present = truth.sum(over) > 0
    return cross_entropy + dice_weight * ((1 - dice) * present).sum() / present.sum().clamp(min=1)
