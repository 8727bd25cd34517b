"""Count where labels and a map agree, piece by piece."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from terraflow.assessment.reliability import Reliability
from terraflow.assessment.scores import Scores
from terraflow.data.archive import MASK_CODES, MASKED
from terraflow.data.limits import require_within_limit

# For each year, the labels and the map of the same places, with NaN where either has nothing.
Piece = Mapping[int | None, tuple[np.ndarray, np.ndarray]]


class ClassTally:
    def __init__(self, legend: dict[int, str], no_crop: Collection[str]) -> None:
        self._legend, self._no_crop = legend, {name.casefold() for name in no_crop}
        self._counts: dict[int | None, Counter[tuple[int, int]]] = defaultdict(Counter)
        self._unmapped: Counter[int | None] = Counter()
        self._flips: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2, np.int64))

    def __bool__(self) -> bool:
        return any(self._counts.values())

    def add(self, piece: Piece) -> None:
        for year, (truth, mapped) in piece.items():
            labelled = ~np.isnan(truth)
            scored = labelled & ~np.isnan(mapped)
            self._unmapped[year] += int(labelled.sum() - scored.sum())
            codes = np.union1d(np.unique(truth[scored]), np.unique(mapped[scored]))
            require_within_limit(len(codes), "classes", "The map, with its labels,")
            cells = np.bincount(len(codes) * codes.searchsorted(truth[scored]) + codes.searchsorted(mapped[scored]))
            for cell in np.flatnonzero(cells):
                self._counts[year][int(codes[cell // len(codes)]), int(codes[cell % len(codes)])] += int(cells[cell])
            if year and year - 1 in piece:
                self._add_flips(*piece[year - 1], truth, mapped)

    def scores(self) -> dict[str, Any]:
        result = self._scores(sum(self._counts.values(), Counter()), self._unmapped.total())
        if years := sorted(year for year in self._counts if year):
            result["years"] = {year: self._scores(self._counts[year], self._unmapped[year]) for year in years}
        if self._flips:
            result["flips"] = {name: float(hits / all) if all else None for name, (hits, all) in self._flips.items()}
        return result

    def _add_flips(self, truth_before: np.ndarray, before: np.ndarray, truth: np.ndarray, mapped: np.ndarray) -> None:
        both, labelled = ~np.isnan(before + mapped), ~np.isnan(truth_before + truth)
        flipped, changed = before != mapped, truth_before != truth
        for name, hits, among in (
            ("mapped", flipped, both & (labelled if labelled.any() else True)),
            ("labelled", changed, both & labelled),
            ("spurious", flipped, both & labelled & ~changed),
        ):
            self._flips[name] += hits[among].sum(), among.sum()

    def _scores(self, counts: Counter[tuple[int, int]], unmapped: int) -> dict[str, Any]:
        classes = np.unique(list(counts))
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        confusion[tuple(classes.searchsorted(list(counts)).T)] = list(counts.values())
        unlabelled = set(classes[~confusion.any(axis=1)].tolist())
        legend = dict.fromkeys(unlabelled & set(MASK_CODES), MASKED) | self._legend
        result = Scores.of(classes, confusion, legend, unmapped).as_dict()
        crops = [entry["f1"] for entry in result["classes"] if entry["name"].casefold() not in self._no_crop]
        return result | {"crop_f1": float(np.mean(crops)) if 0 < len(crops) < len(classes) else None}


class _Sums:
    """Sums over the pixels that are both labelled and mapped. The first is their number."""

    def __init__(self, count: int) -> None:
        self._sums, self._unmapped = np.zeros(count), 0

    def __bool__(self) -> bool:
        return bool(self._sums[0])

    def _scored(self, piece: Piece) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for truth, mapped in piece.values():
            scored = ~np.isnan(truth + mapped)
            self._unmapped += int((~np.isnan(truth)).sum() - scored.sum())
            if scored.any():
                yield truth[scored], mapped[scored]


class ValueTally(_Sums):
    def __init__(self) -> None:
        super().__init__(6)
        self._centre = np.nan

    def add(self, piece: Piece) -> None:
        for truth, mapped in self._scored(piece):
            # Squares of large values would swallow their spread.
            self._centre = self._centre if self else truth.mean()
            errors, offsets = mapped - truth, truth - self._centre
            sums = errors.sum(), np.abs(errors).sum(), errors @ errors, offsets.sum(), offsets @ offsets
            self._sums += len(errors), *sums

    def scores(self) -> dict[str, Any]:
        bias, mae, mse, offset, square = (self._sums[1:] / self._sums[0]).tolist()
        r2 = 1 - mse / (square - offset**2) if square > offset**2 else None
        return {
            "rmse": mse**0.5,
            "mae": mae,
            "bias": bias,
            "r2": r2,
            "pixels": int(self._sums[0]),
            "unmapped_pixels": self._unmapped,
        }


class RiskTally(_Sums):
    """Pieces hold 1 where the disaster struck and 0 where it did not, and its mapped probability."""

    def __init__(self, threshold: float) -> None:
        super().__init__(5)
        self._threshold, self._reliability = threshold, Reliability()

    def add(self, piece: Piece) -> None:
        for truth, chances in self._scored(piece):
            hit, warned = truth == 1, chances >= self._threshold
            self._sums += len(hit), *(each.sum() for each in (hit, warned, hit & warned, (chances - hit) ** 2))
            self._reliability.add(chances, hit)

    def scores(self) -> dict[str, Any]:
        """Skill is the share that the map takes off the Brier score of saying the labels' own base rate everywhere."""
        pixels, hit, warned, both, squares = self._sums.tolist()
        base_brier = hit / pixels * (1 - hit / pixels)
        return {
            "f1": 2 * both / max(hit + warned, 1),
            "precision": both / max(warned, 1),
            "recall": both / max(hit, 1),
            "threshold": self._threshold,
            "brier": squares / pixels,
            "base_rate": hit / pixels,
            "skill": 1 - squares / pixels / base_brier if base_brier else None,
            "pixels": int(pixels),
            "unmapped_pixels": self._unmapped,
        } | self._reliability.scores()
