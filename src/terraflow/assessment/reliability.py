"""Whether a map is right as often as it claims."""

from typing import Any

import numpy as np

BINS = 15


class Reliability:
    def __init__(self) -> None:
        self._sums = np.zeros((3, BINS))  # of pixels, of their claims, and of those that came true

    def add(self, claimed: np.ndarray, true: np.ndarray) -> None:
        bins = np.minimum((claimed * BINS).astype(int), BINS - 1)
        self._sums += [np.bincount(bins, weights, BINS) for weights in (None, claimed, true)]

    def scores(self) -> dict[str, Any]:
        """The expected calibration error, and each bin of equal width that holds a pixel."""
        pixels, claimed, true = sums = self._sums[:, self._sums[0] > 0]
        if not pixels.size:
            return {}
        bins = [
            {"pixels": int(count), "claimed": said / count, "true": hit / count} for count, said, hit in sums.T.tolist()
        ]
        return {"calibration_error": float(np.abs(claimed - true).sum() / pixels.sum()), "reliability": bins}
