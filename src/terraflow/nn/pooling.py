"""From a token per image to one feature vector per patch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from terraflow.nn.tokens import Tokens

if TYPE_CHECKING:
    from jaxtyping import Bool, Float


class Pooling(nn.Module):
    """The mean over dates and modalities or, given `latest`, that many images of each modality side by side.

    A learned token stands in wherever there is nothing to pool.
    """

    def __init__(self, width: int, taps: int, latest: Mapping[str, int] | None) -> None:
        super().__init__()
        self.latest = latest
        self.width = width * (sum(latest.values()) if latest else 1)
        self.missing = nn.Parameter(torch.zeros(taps, width))

    def forward(
        self, layers: list[Float[Tensor, "batch image patch width"]], tokens: Tokens
    ) -> list[Float[Tensor, "batch patch pooled"]]:
        members = [(tokens.valid & images[..., None])[..., None] for images in self._slots(tokens)]
        return [
            torch.cat([_mean(layer, slot, missing) for slot in members], dim=-1)
            for layer, missing in zip(layers, self.missing, strict=True)
        ]

    def _slots(self, tokens: Tokens) -> list[Bool[Tensor, "batch image"]]:
        if not self.latest:
            return [torch.ones_like(tokens.age, dtype=torch.bool)]
        slots = []
        for name, count in self.latest.items():
            own = torch.zeros_like(tokens.static)
            own[tokens.spans.get(name, slice(0))] = True
            slots += [own & (tokens.age == age) for age in reversed(range(count))]
        return slots


def _mean(layer: Tensor, members: Tensor, missing: Tensor) -> Tensor:
    count = members.sum(dim=1)
    return torch.where(count > 0, (layer * members).sum(dim=1) / count.clamp(min=1), missing)
