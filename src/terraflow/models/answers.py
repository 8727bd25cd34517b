"""From an image network's outputs to what its map holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from terraflow.models.config import ModelConfig

if TYPE_CHECKING:
    from jaxtyping import Float


def answers(config: ModelConfig, outputs: Float[Tensor, "batch output row column"]) -> Tensor:
    """Each class's probability, the value in the labels' unit, or the probability of the disaster."""
    if config.target:
        mean, std = config.target
        return outputs * std + mean
    if config.risk:
        return (outputs * config.risk.slope + config.risk.intercept).sigmoid()
    return outputs.softmax(dim=1)
