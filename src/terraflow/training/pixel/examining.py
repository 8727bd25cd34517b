"""A pixel model's scores on its held-out folds, and its report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from terraflow.assessment.baseline import MOST_COMPARED, MOST_LEARNED, Baseline, forest_answers
from terraflow.assessment.picture import Painter, dotted, split_picture
from terraflow.assessment.reliability import Reliability
from terraflow.assessment.report import training_report
from terraflow.assessment.tally import ClassTally, ValueTally
from terraflow.models.deciding import Classes
from terraflow.training.pixel.rounds import Fitted, Rounds


def examined(rounds: Rounds, fitted: Fitted, facts: Mapping[str, object]) -> tuple[dict[str, Any], str]:
    config, samples, validated = fitted.config, rounds.samples, fitted.validated
    codes, reliability = np.array(config.classes, float), Reliability()
    if config.classes:
        positions, confidence = Classes.of(config, config.calibration.favour).decide(fitted.answers)
        truth, mapped = codes[rounds.targets.values[validated]], codes[positions]
        reliability.add(confidence / 100, truth == mapped)
    else:
        truth, mapped = samples.targets[validated], fitted.answers[0]

    def scored(truth: np.ndarray, mapped: np.ndarray) -> dict[str, Any]:
        tally = ClassTally(config.legend, rounds.job.settings.no_crop) if config.classes else ValueTally()
        tally.add({None: (truth, mapped)})
        return tally.scores()

    few = slice(None, None, 1 + len(validated) // MOST_COMPARED)
    forest = _forest(rounds, fitted, validated[few])
    theirs = codes[forest.argmax(axis=1)] if config.classes else forest[:, 0]
    baseline = Baseline(scored(truth[few], mapped[few]), scored(truth[few], theirs))
    sides = np.zeros(len(rounds.folds), int)
    for side, held_out in enumerate(fitted.held_out, 1):
        sides[np.isin(rounds.folds, held_out)] = side
    folds = [
        scored(truth[own], mapped[own]) for own in (sides[validated] == side for side in np.unique(sides[validated]))
    ]

    painter = Painter(
        config.task, config.colours, None if config.classes else (rounds.targets.mean, rounds.targets.spread)
    )
    rows, split, places = [], None, samples.coordinates
    if places is not None and np.isfinite(places).all():
        rows = [{caption: dotted(places[validated], each) for caption, each in painter.panels(truth, mapped).items()}]
        split = split_picture(places[rounds.labelled], sides[rounds.labelled])
    scores, headlines = (
        scored(truth, mapped) | reliability.scores(),
        [each.get("miou", each.get("rmse", 0)) for each in folds],
    )
    return scores, training_report(
        scores, facts, {"training loss": fitted.losses}, baseline, painter, rows, split, headlines
    )


def _forest(rounds: Rounds, fitted: Fitted, chosen: np.ndarray) -> np.ndarray:
    """Each sample's answers by a forest that never saw its fold. It has no history."""

    def features(samples: np.ndarray) -> np.ndarray:
        return torch.cat([each.flatten(1) for each in rounds.samples.series.take(samples).values()], dim=1).numpy()

    classes, random = len(fitted.config.classes), np.random.default_rng(0)
    targets = rounds.targets.values if classes else rounds.samples.targets
    answers, most = np.zeros((len(chosen), classes or 1)), MOST_LEARNED // min(len(fitted.held_out), 3)
    for folds in fitted.held_out:
        learned = random.permutation(np.flatnonzero(rounds.labelled & ~np.isin(rounds.folds, folds)))[:most]
        if (own := np.isin(rounds.folds[chosen], folds)).any():
            answers[own] = forest_answers(features(learned), targets[learned], features(chosen[own]), classes)
    return answers
