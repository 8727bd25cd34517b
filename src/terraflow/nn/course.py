"""A pixel's series of any length, as a fixed number of slots."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from terraflow.nn.series import Series, seen_images

if TYPE_CHECKING:
    from jaxtyping import Float

YEAR, REACH = 365.25, 10  # days

# Days of the year; or, for series that share no season, how many of the latest images.
Slots = tuple[float, ...] | int


def course_arguments(
    inputs: Mapping[str, Series], name: str, channels: int, slots: Slots
) -> tuple[Tensor, Tensor, Tensor]:
    """A modality that is absent counts as one that was never seen clear."""
    if (series := inputs.get(name)) is None:
        blank = torch.zeros_like(next(iter(inputs.values())).values[:, :1, :1]).expand(-1, -1, channels, -1, -1)
        series = Series(blank, blank[:, :, 0, 0, 0], blank[:, :, 0].bool())
    assert series.valid is not None
    return series.values, series.valid.to(series.values), slot_weights(series, slots)


def slot_weights(series: Series, slots: Slots) -> Float[Tensor, "batch slot time"]:
    """How much each image counts in each slot. `days` must count from a 1 January."""
    seen = seen_images(series)
    if series.days is None:
        return seen[:, None].float()
    if isinstance(slots, int):
        # The last slot takes all the earlier images.
        ages = (seen[:, None] & (series.days[:, None] > series.days[..., None])).sum(dim=2).clamp(max=slots - 1)
        return (ages[:, None] == torch.arange(slots, device=ages.device)[:, None]).float()
    gaps = series.days[:, None] - torch.tensor(slots, device=seen.device)[:, None]
    return (-((gaps + YEAR / 2) % YEAR - YEAR / 2).abs() / REACH).exp()


def course(
    values: Float[Tensor, "batch time channel row column"],
    valid: Float[Tensor, "batch time row column"],
    weights: Float[Tensor, "batch slot time"],
) -> tuple[Float[Tensor, "batch slot channel pixel"], Float[Tensor, "batch slot 1 pixel"]]:
    """Each slot's weighted mean of the valid values, and 1 where it has any. Invalid values must be zeros."""
    totals = (weights @ valid.flatten(2))[:, :, None]
    sums = (weights @ values.flatten(2)).unflatten(2, (values.shape[2], -1))
    return sums / totals.clamp(min=1e-12), (totals * 1e12).clamp(max=1)
