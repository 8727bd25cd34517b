"""A random forest on the same split, which is what a model has to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_LEARNED, MOST_COMPARED = 30_000, 2**15
TREES = 100
MOST_SHARES = 200_000  # of a class in a leaf, in each tree: this bounds the memory


def forest_answers(features: np.ndarray, targets: np.ndarray, others: np.ndarray, classes: int) -> np.ndarray:
    """For the `others`, by sample: each class's probability or, without classes, the value. NaN is a gap."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    # Leaves of one sample suit few, clean labels only.
    leaf = 1 + len(targets) // 5000 if classes else 5
    kind = RandomForestClassifier if classes else RandomForestRegressor
    forest = kind(
        TREES,
        max_features="sqrt",
        min_samples_leaf=leaf,
        max_leaf_nodes=MOST_SHARES // (classes or 1),
        n_jobs=-1,
        random_state=0,
    )
    # Threads would add up the trees in a changing order.
    forest.fit(features, targets).set_params(n_jobs=1)
    if not classes:
        return np.asarray(forest.predict(others)[:, None])
    chances = np.zeros((len(others), classes))
    chances[:, forest.classes_.astype(int)] = forest.predict_proba(others)
    return chances


@dataclass(frozen=True)
class Baseline:
    ours: dict[str, Any]
    forest: dict[str, Any]

    @property
    def verdict(self) -> str:
        key, title = next(
            pair for pair in (("miou", "mIoU"), ("brier", "Brier score"), ("rmse", "RMSE")) if pair[0] in self.ours
        )
        ours, theirs = (float(f"{scores[key]:.3g}") for scores in (self.ours, self.forest))
        winner = (
            "This model beat a random forest"
            if (ours > theirs) == (key == "miou")
            else "A random forest beat this model"
        )
        return (
            f"{'This model and a random forest did equally well' if ours == theirs else winner} on the same split. On "
            f"{self.ours['pixels']:,} held-out pixels, the model's {title} is {ours:g} and the forest's {theirs:g}."
        )
