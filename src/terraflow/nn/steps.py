"""A pixel's series of one source, as the networks take it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class Steps(NamedTuple):
    """The observed steps, packed to the front so that gaps cost nothing, and the whole season smoothed."""

    values: Float[Tensor, "batch token feature"]  # each band, and its slope
    positions: Int[Tensor, "batch token"]  # in the season
    valid: Float[Tensor, "batch token"]
    smooth: Float[Tensor, "batch step_and_band"]


def observed_steps(series: Float[Tensor, "batch step band"]) -> Steps:
    """`series` is NaN in its gaps."""
    batch, length, bands = series.shape
    valid, values = ~series[..., 0].isnan(), series.nan_to_num()
    positions = torch.arange(length, device=series.device)
    distance = (positions[:, None] - positions).abs()
    # A narrow bell, with tails that bridge a cloudy month. Far from any observation the result fades to the mean.
    kernel = (-(distance**2) / 2).exp() + 0.1 * (-distance / 1.5).exp()
    smooth = kernel @ values / (valid.to(kernel.dtype) @ kernel + 1e-3)[..., None]

    index = positions.expand(batch, -1)
    # An exported graph can't take its shapes from the values.
    if not torch.compiler.is_exporting():
        index = (~valid).byte().argsort(dim=1, stable=True)[:, : max(int(valid.sum(dim=1).max()), 1)]
    first = length * torch.arange(batch, device=series.device)[:, None]

    def at(tensor: Tensor, steps: Tensor) -> Tensor:
        return tensor.reshape(-1, bands).index_select(0, (first + steps).flatten()).view(*index.shape, bands)

    slope = at(smooth, (index + 2).clamp(max=length - 1)) - at(smooth, (index - 2).clamp(min=0))
    return Steps(torch.cat([at(values, index), slope], dim=2), index, valid.gather(1, index).float(), smooth.flatten(1))
