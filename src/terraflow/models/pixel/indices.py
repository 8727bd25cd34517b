"""Normalised differences of an optical sensor's bands."""

from collections.abc import Sequence

import torch
from torch import Tensor

from terraflow.data.sensors import unit_of
from terraflow.data.units import REFLECTANCE
from terraflow.models.config import Modality

_INFRARED = ("B08", "B8A", "NIR")
# NDVI, NDMI, NDRE and NDWI, each from the first of these bands that there are.
_PAIRS = [
    (_INFRARED, ("B04", "RED")),
    (_INFRARED, ("B11", "SWIR1")),
    (_INFRARED, ("B05",)),
    (_INFRARED, ("B03", "GREEN")),
]
CENTRE, SPREAD = 0.4, 0.25


def indices_of(modality: str, bands: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of each index's two bands."""
    found = [[next((bands.index(name) for name in names if name in bands), None) for names in pair] for pair in _PAIRS]
    pairs = [(first, second) for first, second in found if first is not None and second is not None]
    return pairs if unit_of(modality) == REFLECTANCE else []


def with_indices(standardised: Tensor, name: str, modality: Modality) -> Tensor:
    """Bands are on the last axis."""
    if not (pairs := indices_of(name, modality.bands)):
        return standardised
    reflectance = (standardised * standardised.new_tensor(modality.std) + standardised.new_tensor(modality.mean)).clamp(
        min=1
    )
    first, second = (reflectance[..., list(positions)] for positions in zip(*pairs, strict=True))
    return torch.cat([standardised, ((first - second) / (first + second) - CENTRE) / SPREAD], dim=-1)
