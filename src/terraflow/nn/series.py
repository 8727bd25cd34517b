"""The network's input."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Real


class Series(NamedTuple):
    """A batch of one modality's standardised images.

    `days` counts from any fixed origin, and is None for a static layer. `valid` marks what was observed, per pixel or
    per image; it is how a batch holds series of different lengths. Values under a False are never read.
    """

    values: Float[Tensor, "batch time channel row column"]
    days: Real[Tensor, "batch time"] | None
    valid: Bool[Tensor, "batch time row column"] | Bool[Tensor, "batch time"] | None = None


def seen_images(series: Series) -> Bool[Tensor, "batch time"]:
    """Those with a valid pixel. `valid` must be given by pixel."""
    assert series.valid is not None
    # As bytes, this is many times faster than `any`.
    return series.valid.flatten(2).byte().amax(dim=2).bool()
