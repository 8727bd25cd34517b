"""An image model's calibration and scores on its held-out ground, and its report."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from terraflow.assessment.baseline import MOST_COMPARED, Baseline
from terraflow.assessment.picture import Painter, quick_look, split_picture
from terraflow.assessment.report import training_report
from terraflow.data.grid import longitudes_and_latitudes
from terraflow.data.labels.index import CELL
from terraflow.data.layer import evenly
from terraflow.models.answers import answers
from terraflow.models.config import ModelConfig
from terraflow.models.preparation import prepare
from terraflow.nn.segmenter import Segmenter
from terraflow.training.answering import answered
from terraflow.training.finetuning import Record
from terraflow.training.forest import Forest
from terraflow.training.ground import Ground
from terraflow.training.held_out import HeldOut
from terraflow.training.plan import MOST_VALIDATED_PIXELS, Plan
from terraflow.training.tasks import Scores, task_for
from terraflow.training.windows import ValidationWindows

EXAMPLES, CANDIDATES = 4, 48


class Exam:
    """The held-out ground of one split or of all folds, beside a random forest that had the same labels."""

    def __init__(self, config: ModelConfig, plan: Plan) -> None:
        self.config, self.plan, self.task = config, plan, task_for(config, plan)
        self.task.is_final = True
        self._folds: list[tuple[Ground, HeldOut]] = []
        self._compared: list[tuple[HeldOut, np.ndarray]] = []
        self._examples: list[tuple[tuple[str, np.ndarray], np.ndarray, list[Tensor]]] = []

    def add(self, network: Segmenter, ground: Ground) -> None:
        windows = ValidationWindows(ground, self.plan.window, self.plan.seed, MOST_VALIDATED_PIXELS)
        every, few, features, step = [], [], [], HeldOut.step(windows.pixels, MOST_COMPARED)
        forest = Forest(self.task, ground)
        for inputs, targets, paths in answered(network, self.config, self.plan, windows):
            every.append(HeldOut.of(paths, targets, HeldOut.step(windows.pixels * self.config.outputs)))
            few.append(HeldOut.of(paths, targets, step))
            features.append(HeldOut.of([forest.features(inputs)], targets, step))
        self._folds.append((ground, HeldOut.joined(every)))
        self._compared.append((HeldOut.joined(few), forest.answers(HeldOut.joined(features))))
        self._examples = self._examples or self._examples_of(network, windows)

    def results(self) -> tuple[ModelConfig, Scores]:
        held_out = HeldOut.joined([each for _, each in self._folds])
        return (config := self.task.calibrated(held_out)), self.task.scores(config, held_out)

    def report(self, record: Record, facts: Mapping[str, object], went_on: bool) -> str:
        (config, scores), task = self.results(), self.task
        ours, theirs = zip(*self._compared, strict=True)
        compared = HeldOut.joined(ours)
        baseline = Baseline(
            task.scores(config, compared), task.score(config, np.vstack(theirs), compared.targets.numpy())
        )
        painter = Painter(config.task, config.colours, config.target)
        rows = [
            dict([image]) | painter.panels(*task.shown(targets, answers(config, paths)[0].numpy()))
            for image, targets, paths in self._examples
        ]
        curves = {"training loss": record.losses, f"validation {task.title}": record.measures}
        folds = [task.scores(config, each)[task.measure] for _, each in self._folds]
        return training_report(scores, facts, curves, baseline, painter, rows, self._split(), folds, went_on)

    @torch.no_grad()
    def _examples_of(
        self, network: Segmenter, windows: ValidationWindows
    ) -> list[tuple[tuple[str, np.ndarray], np.ndarray, list[Tensor]]]:
        """Those whose labels have the most edges."""
        candidates = [windows[index] for index in evenly(len(windows), CANDIDATES)]
        candidates.sort(key=lambda window: -(np.abs(np.diff(window[1])) > 0).sum())
        return [
            (quick_look(sample), targets, network.cpu()(prepare([sample], self.config), self.config.selection))
            for sample, targets in candidates[:EXAMPLES]
        ]

    def _split(self) -> np.ndarray:
        """Training is side 0, and each fold's held-out ground one of its own."""
        cells = [(site, site.training_cells, 0) for site in self._folds[0][0].sites] * (len(self._folds) == 1)
        for side, (ground, _) in enumerate(self._folds, 1):
            cells += [(site, site.validation_cells, side) for site in ground.sites]
        places = [longitudes_and_latitudes(site.grid, *(CELL * (own.T + 0.5))) for site, own, _ in cells]
        return split_picture(np.vstack(places), np.concatenate([np.full(len(own), side) for _, own, side in cells]))
