"""Try a trained network on its held-out ground: what it can save, how to calibrate it, and what to report."""

from collections.abc import Iterator, Mapping
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from terraflow.assessment.baseline import MOST_COMPARED, Baseline
from terraflow.assessment.picture import Painter, quick_look, split_picture
from terraflow.assessment.report import training_report
from terraflow.data.grid import longitudes_and_latitudes
from terraflow.data.labels.index import CELL
from terraflow.data.layer import evenly
from terraflow.models.answers import answers
from terraflow.models.config import ModelConfig
from terraflow.models.precision import best_device
from terraflow.models.preparation import Inputs, on_device, prepare
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import PATCH, TOKENS_PER_WINDOW
from terraflow.nn.transformer import Block
from terraflow.progress import note
from terraflow.training.finetuning import Record
from terraflow.training.fitting import batches
from terraflow.training.forest import Forest
from terraflow.training.ground import Ground
from terraflow.training.held_out import HeldOut
from terraflow.training.plan import MOST_VALIDATED_PIXELS, VALIDATED_PIXELS, Plan, quota_of
from terraflow.training.tasks import Scores, task_for
from terraflow.training.windows import ValidationWindows

EXAMPLES, CANDIDATES = 4, 48


def calibrated(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> ModelConfig:
    return task_for(config, plan).calibrated(_held_out(network, config, plan, ground))


def safe_savings(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> ModelConfig:
    """Fewer tokens and bfloat16, as far as they cost next to nothing against a window's fill of tokens in float32."""
    most = max(TOKENS_PER_WINDOW * PATCH**2 // plan.window**2, plan.tokens_per_patch or 1)
    ample = config.quota and quota_of(ground, most)
    exact = config.model_copy(update={"quota": ample, "bfloat16": False})
    task, reference = task_for(exact, plan), _held_out(network, exact, plan, ground)
    scoring, rounded = task.calibrated(reference), _rounded(network)
    double = config.quota and quota_of(ground, min(2 * (plan.tokens_per_patch or 1), most))
    ways = [(quota, bfloat16) for quota in (config.quota, double, ample) for bfloat16 in (True, False)]
    for quota, bfloat16 in [way for index, way in enumerate(ways) if way not in (*ways[:index], (ample, False))]:
        cheaper = config.model_copy(update={"quota": quota, "bfloat16": bfloat16})
        held_out = _held_out(rounded if bfloat16 else network, cheaper, plan, ground)
        if not task.harmed(task.scores(scoring, held_out), task.scores(scoring, reference)):
            break
    else:
        cheaper = exact
    if cheaper.quota != config.quota:
        note("This model needs more tokens than most, so it maps more slowly.")
    if not cheaper.bfloat16:
        note("bfloat16 would harm this model, so it maps in float32.")
    return cheaper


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
        for inputs, targets, paths in _answered(network, self.config, self.plan, windows):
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


@torch.no_grad()
def _answered(
    network: Segmenter, config: ModelConfig, plan: Plan, windows: ValidationWindows
) -> Iterator[tuple[Inputs, Tensor, list[Tensor]]]:
    network.to(device := best_device())
    for inputs, targets in batches(windows, task_for(config, plan)):
        yield inputs, targets, [each.cpu() for each in network(on_device(inputs, device), config.selection)]


def _held_out(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> HeldOut:
    windows = ValidationWindows(ground, plan.window, plan.seed, VALIDATED_PIXELS)
    step = HeldOut.step(windows.pixels * config.outputs)
    return HeldOut.joined(
        [HeldOut.of(paths, targets, step) for _, targets, paths in _answered(network, config, plan, windows)]
    )


def _rounded(network: Segmenter) -> Segmenter:
    """Weights and each layer's output in bfloat16's precision, so that any machine can check what others will use."""
    rounded = deepcopy(network).bfloat16().float()
    for module in rounded.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d | Block):
            module.register_forward_hook(lambda _, __, output: output.bfloat16().float())
    if rounded.detail:
        rounded.detail.register_forward_pre_hook(lambda _, inputs: tuple(each.bfloat16().float() for each in inputs))
    return rounded
