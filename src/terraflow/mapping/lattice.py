"""Where windows and tiles lie along one axis of a grid, and how much each window counts."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_OVERLAP = 32


def overlap_of(window: int) -> int:
    return min(window // 4, MOST_OVERLAP)


def taper(window: int) -> np.ndarray:
    """Weights that fall towards a window's edge, where the network has the least context."""
    steps = np.arange(window, dtype=np.float32) + 0.5
    ramp = np.minimum(np.minimum(steps, steps[::-1]) / overlap_of(window), 1)
    return np.outer(ramp, ramp)


@dataclass(frozen=True)
class Axis:
    length: int
    window: int
    rough_tile: int

    @property
    def stride(self) -> int:
        return self.window - overlap_of(self.window)

    @property
    def tile(self) -> int:
        """A whole number of strides and more than a window, so that a window reaches two tiles at most."""
        return self.stride * max(2, round(self.rough_tile / self.stride))

    @cached_property
    def starts(self) -> list[int]:
        """Every window's first pixel. The last one moves back to end with the grid, and may make another needless."""
        last = max(self.length - self.window, 0)
        starts = list(range(0, last, self.stride))
        needless = len(starts) > 1 and last - starts[-1] <= overlap_of(self.window) // 2
        return [*starts[: len(starts) - needless], last]

    def starts_in(self, tile: int) -> list[int]:
        return self.starts[
            bisect_left(self.starts, tile * self.tile) : bisect_left(self.starts, (tile + 1) * self.tile)
        ]
