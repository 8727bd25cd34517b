"""Scores of a class map, from its confusion matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Pooled over pixels. Means run over the classes that occur in the labels or in the prediction at them."""

    classes: tuple[int, ...]
    confusion: np.ndarray  # a row for each labelled class, a column for each predicted one
    unmapped: int = 0  # labelled pixels where the map has no data
    legend: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, classes: np.ndarray, confusion: np.ndarray, legend: dict[int, str], unmapped: int = 0) -> "Scores":
        occurs = confusion.any(axis=0) | confusion.any(axis=1)
        return cls(tuple(int(code) for code in classes[occurs]), confusion[occurs][:, occurs], unmapped, legend)

    @property
    def iou(self) -> np.ndarray:
        hits = self.confusion.diagonal()
        return np.asarray(hits / (self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - hits))

    @property
    def f1(self) -> np.ndarray:
        return np.asarray(2 * self.iou / (1 + self.iou))

    @property
    def miou(self) -> float:
        return float(self.iou.mean())

    def as_dict(self) -> dict[str, Any]:
        columns = zip(
            self.classes, self.iou, self.f1, self.confusion.diagonal(), *map(self.confusion.sum, (1, 0)), strict=True
        )
        return {
            "miou": self.miou,
            "mean_f1": float(self.f1.mean()),
            "accuracy": float(self.confusion.trace() / self.confusion.sum()),
            "pixels": int(self.confusion.sum()),
            "unmapped_pixels": self.unmapped,
            "classes": [
                {
                    "code": code,
                    "name": self.legend.get(code, str(code)),
                    "iou": float(iou),
                    "f1": float(f1),
                    "precision": float(hits / max(mapped, 1)),
                    "recall": float(hits / max(pixels, 1)),
                    "pixels": int(pixels),
                }
                for code, iou, f1, hits, pixels, mapped in columns
            ],
            "confusion": self.confusion.tolist(),
        }
