"""What a small sample of an image's clear pixels is like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SHARES = np.array([0.002, 0.1, 0.5, 1])
# Near infrared exceeds red by this much over growing plants, with or without an offset.
GREEN_GAP = 2000


@dataclass(frozen=True)
class Look:
    """Each band's values; none if no pixel is clear."""

    clear: float  # the share of the area
    floor: dict[str, float]
    tenth: dict[str, float]
    median: dict[str, float]
    top: dict[str, float]
    green: float = 0  # the share of the clear pixels that show plants

    def shifted(self, amount: float) -> "Look":
        levels = (self.floor, self.tenth, self.median, self.top)
        floor, tenth, median, top = ({band: value + amount for band, value in each.items()} for each in levels)
        return Look(self.clear, floor, tenth, median, top, self.green)


def look_at(values: np.ndarray, bands: Sequence[str]) -> Look:
    """`values` has a row per band, and NaN for what is not clear."""
    clear = values[:, ~np.isnan(values).any(axis=0)]
    if not clear.size:
        return Look(0, {}, {}, {}, {})
    ranked = np.sort(clear)[:, np.rint(SHARES * (clear.shape[1] - 1)).astype(int)]
    floor, tenth, median, top = (dict(zip(bands, column, strict=True)) for column in ranked.T.tolist())
    planes = dict(zip(bands, clear, strict=True))
    infrared = planes.get("B08", planes.get("B8A"))
    green = np.mean(infrared - planes["B04"] > GREEN_GAP) if infrared is not None and "B04" in planes else 0
    return Look(clear.shape[1] / values.shape[1], floor, tenth, median, top, float(green))


def usual_values(looks: Sequence[Look]) -> dict[str, float]:
    """Each band's median over the images."""
    bands = dict.fromkeys(band for look in looks for band in look.median)
    return {band: float(np.median([look.median[band] for look in looks if band in look.median])) for band in bands}
