"""From an image network's outputs to what its map holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch import Tensor

from terraflow.models.config import ModelConfig
from terraflow.nn.segmenter import blended

if TYPE_CHECKING:
    from jaxtyping import Float


def answers(config: ModelConfig, paths: Sequence[Float[Tensor, "batch output ..."]]) -> Tensor:
    """Each class's probability, the value in the labels' unit, or the probability of the disaster."""
    outputs = blended(paths, config.blend)
    if config.target:
        mean, std = config.target
        return outputs * std + mean
    if config.risk:
        return (outputs * config.risk.slope + config.risk.intercept).sigmoid()
    return outputs.softmax(dim=1)
