"""Where windows and blocks lie along one axis of a grid, and how much each window counts."""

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
    rough_block: int

    @property
    def stride(self) -> int:
        return self.window - overlap_of(self.window)

    @property
    def block(self) -> int:
        """A whole number of strides and more than a window, so that a window reaches two blocks at most."""
        return self.stride * max(2, round(self.rough_block / self.stride))

    @property
    def blocks(self) -> int:
        return -(-self.length // self.block)

    @cached_property
    def starts(self) -> list[int]:
        """Every window's first pixel. The last one moves back to end with the grid."""
        last = max(self.length - self.window, 0)
        return [*range(0, last, self.stride), last]

    def starts_in(self, block: int) -> list[int]:
        return [start for start in self.starts if start // self.block == block]
