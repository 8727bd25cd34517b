"""Which tokens the network sees, and which it must predict (TerraFlow, section 3 and appendix A)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from terraflow.settings import Masking

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

# A share this small is used only when the others have run out of tokens.
LAST_RESORT = 1e-12


@dataclass(frozen=True)
class Masker:
    strategy: Masking
    inputs_per_date: int
    targets_per_date: int
    alpha: float
    pixels_only_share: float
    as_pixels: tuple[bool, ...]  # for each modality, whether its pixels can be inputs
    as_tokens: tuple[bool, ...]  # and whether it has ids, to be inputs or targets

    @property
    def splits_time(self) -> bool:
        return self.strategy in ("tds", "future")

    def __call__(
        self, valid: Bool[np.ndarray, "modality step patch"], random: np.random.Generator
    ) -> tuple[Bool[np.ndarray, "2 modality step patch"], Bool[np.ndarray, "modality step patch"]]:
        """The inputs, as pixels and as ids, and the targets. Steps are in time order, and then one for static layers.

        Each dated step has a possible target. There are two such steps if the strategy splits time, else two targets.
        """
        dates = valid.shape[1] - 1
        inputs = valid & np.array([self.as_pixels, self.as_tokens])[..., None, None]
        targets = inputs[1].copy()
        input_budget, target_budget = (max(dates, 1) * each for each in (self.inputs_per_date, self.targets_per_date))
        if self.splits_time:
            order = np.arange(dates) if self.strategy == "future" else random.permutation(dates)
            seen, hidden = np.split(order, [random.integers(1, dates)])
            inputs[:, :, hidden] = targets[:, seen] = False
        else:
            # Where there is little to draw from, both sides fall short alike.
            candidates = int((valid.any(axis=0) if self.strategy == "consistent" else valid).sum())
            input_budget = min(input_budget, max(candidates * input_budget // (input_budget + target_budget), 1))
            modality, step, patch = np.unravel_index(random.choice(np.flatnonzero(targets)), targets.shape)
            inputs[:, slice(None) if self.strategy == "consistent" else modality, step, patch] = False

        preference = np.array([1, LAST_RESORT if random.random() < self.pixels_only_share else 1])
        inputs = self._pick(inputs, input_budget, preference, random)
        targets &= ~inputs.any(axis=(0, 1) if self.strategy == "consistent" else 0)
        return inputs, self._pick(targets[None], target_budget, np.ones(1), random)[0]

    def _pick(
        self,
        allowed: Bool[np.ndarray, "form modality step patch"],
        budget: int,
        preference: Float[np.ndarray, " form"],
        random: np.random.Generator,
    ) -> Bool[np.ndarray, "form modality step patch"]:
        """Within each step, the sources' shares are a Dirichlet draw. What one can't supply goes to the others."""
        if allowed.sum() <= budget:
            return allowed
        draws = random.gamma(self.alpha, size=allowed.shape[:3]) + LAST_RESORT
        shares = draws * preference[:, None, None] * allowed.any(axis=3)
        totals = shares.sum(axis=(0, 1))
        # A static layer competes like one more modality of one step.
        totals[-1] += totals[:-1].max(initial=0)
        shares = shares / totals.clip(min=LAST_RESORT**3)
        lots = random.random(allowed.shape[2:] if self.strategy == "consistent" else allowed.shape)
        turns = np.divide(lots, shares[..., None], out=np.full(allowed.shape, np.inf), where=allowed)
        picked = np.zeros(allowed.shape, bool)
        picked.flat[np.argpartition(turns, budget, axis=None)[:budget]] = True
        return picked


def time_steps(
    days: Sequence[Int[np.ndarray, " image"]], can_lead: Sequence[bool], most: int, random: np.random.Generator
) -> tuple[Int[np.ndarray, "modality step"], Int[np.ndarray, " step"]]:
    """Up to `most` steps: each modality's image at each, or -1, and the steps' days.

    One modality's dates are the steps. An image of another belongs to the nearest step, and keeps its own date.
    """
    lengths = [min(len(np.unique(own)), most) * leads for own, leads in zip(days, can_lead, strict=True)]
    images = np.full((len(days), max(lengths, default=0)), -1)
    if not images.size:
        return images, np.zeros(0, int)
    leader = random.choice(np.flatnonzero(np.equal(lengths, max(lengths))))
    steps = np.sort(random.choice(np.unique(days[leader]), max(lengths), replace=False))
    for row, own in enumerate(days):
        if len(own):
            gaps = np.abs(own[:, None] - steps)
            belongs = gaps.argmin(axis=1)[:, None] == np.arange(len(steps))
            images[row] = np.where(belongs.any(axis=0), np.where(belongs, gaps, np.inf).argmin(axis=0), -1)
    return images, steps
