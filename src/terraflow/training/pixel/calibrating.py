"""Fit the blend of the paths and the decision rule to scores of samples that were held out."""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from terraflow.assessment.scores import Scores
from terraflow.models.pixel.config import Calibration

# From the most probable class to the one that the imagery fits best, however rare it is.
RARITY_POWERS = np.linspace(0, 1, 11)


def calibrate_classes(scores: np.ndarray, targets: np.ndarray, prior: np.ndarray, linear_path: bool) -> Calibration:
    """`scores` are by path, sample and class, and know nothing of the `prior`."""
    counts = np.bincount(targets, minlength=len(prior))
    # Halfway between counting every sample and every class alike: the few of a rare class must not decide alone.
    root = np.sqrt(np.maximum(counts, 1))

    def loss(blend: np.ndarray) -> float:
        log_chances = log_softmax(np.tensordot(blend, scores, 1) + np.log(root), axis=1)
        # Labels that are told apart without an error would ask for unbounded confidence.
        return float(
            -np.average(log_chances[np.arange(len(targets)), targets], weights=1 / root[targets])
            + 0.5 * (blend @ blend) / len(targets)
        )

    blend = minimize(loss, [0.5, 0.5 * linear_path], bounds=[(0.05, 10), (0, 10 * linear_path)]).x
    blended = np.tensordot(blend, scores, 1)
    # Validation may hold the classes in other shares than the labels.
    weights = (prior / np.maximum(counts, 1))[targets]
    f1 = [
        scores_of(targets, (blended + (1 - power) * np.log(prior)).argmax(axis=1), len(prior), weights).f1.mean()
        for power in RARITY_POWERS
    ]
    # One lucky value must not decide, so each counts with its neighbours. Of equals, the least favour wins.
    smoothed = np.convolve(np.pad(f1, 2, mode="edge"), [1, 2, 3, 2, 1], "valid").round(9)
    favour = (prior / prior.max()) ** -RARITY_POWERS[smoothed.argmax()]
    favour = _without_excess(favour, blended + np.log(prior), weights, prior * (counts > 0))
    return Calibration(blend=tuple(blend), prior=tuple(prior), favour=tuple(favour))


def _without_excess(favour: np.ndarray, log_chances: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """No class is favoured so far that it is mapped more often than it is labelled."""
    while True:
        mapped = np.bincount((log_chances + np.log(favour)).argmax(axis=1), weights, len(shares))
        if not (excess := (mapped > 1.01 * shares) & (favour > 1)).any():
            return favour
        favour = np.where(excess, np.maximum(favour / 1.05, 1), favour)


def calibrate_values(
    scores: np.ndarray, targets: np.ndarray, mean: float, spread: float, linear_path: bool
) -> Calibration:
    """`targets` are standardised."""
    blend = nnls(scores[..., 0].T.astype(np.float64) * [1, linear_path], targets)[0]
    return Calibration(blend=tuple(blend), mean=mean, spread=spread)


def scores_of(targets: np.ndarray, chosen: np.ndarray, classes: int, weights: np.ndarray | None = None) -> Scores:
    confusion = np.bincount(targets * classes + chosen, weights, classes**2).reshape(classes, classes)
    return Scores.of(np.arange(classes), confusion, {})
