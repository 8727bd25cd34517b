"""A whole run: rounds that make the training history, the model itself, and its calibration."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from terraflow.models.deciding import Classes
from terraflow.models.past import Chain
from terraflow.models.pixel.answers import answers, path_scores
from terraflow.models.pixel.config import PixelConfig, build_ensemble
from terraflow.models.precision import best_device
from terraflow.nn.pixel import PixelEnsemble, PixelInputs
from terraflow.progress import note
from terraflow.training.job import Job
from terraflow.training.pixel.calibrating import calibrate_classes, calibrate_values
from terraflow.training.pixel.folds import assign_folds
from terraflow.training.pixel.learner import PixelLearner, Sampler
from terraflow.training.pixel.plan import PixelPlan, make_plan
from terraflow.training.pixel.samples import TrainingSamples
from terraflow.training.pixel.targets import targets_of
from terraflow.training.trainer import run

MOST_VALIDATED = 200_000


@dataclass(frozen=True)
class Fitted:
    config: PixelConfig
    network: PixelEnsemble
    held_out: Sequence[np.ndarray]  # the folds that each member never saw
    validated: np.ndarray  # samples, and the answers for them of the members that never saw them
    answers: np.ndarray
    losses: list[float]


class Rounds:
    def __init__(self, samples: TrainingSamples, job: Job, epochs: int | None) -> None:
        self.samples, self.job, self.targets = samples, job, targets_of(samples, job)
        self.labelled = self.targets.strata >= 0
        self.plan = make_plan(int(self.labelled.sum()), job.settings, epochs, job.seed)
        self.folds = assign_folds(samples, self.targets.strata, job.settings.pixel.folds, job.seed)
        self.masked = np.zeros_like(self.labelled) if samples.masked is None else samples.masked
        self.own = samples.yearly and job.makes_history(np.unique(samples.years[self.labelled]))
        job.require_years(samples.yearly)
        if (self.own or job.history) and not self._has_history():
            job.go_without_history()
            self.own = False

    def _has_history(self) -> bool:
        if not self.own:
            return bool(self.samples.given.tokens[self.labelled].any())
        earliest = np.full(self.samples.places.max() + 1, self.samples.years.max())
        np.minimum.at(earliest, self.samples.places, self.samples.years)
        return bool((self.samples.years > earliest[self.samples.places])[self.labelled].any())

    def version(self) -> object:
        arrays = (self.targets.values, self.targets.strata, self.folds, self.masked, *vars(self.samples.given).values())
        sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays]
        return self.samples.series.checksum(), sums, self.plan, self.job.settings, self.own

    def fit(self, checkpoint: Path) -> Fitted:
        folds = np.unique(self.folds[self.labelled])
        each_fold, chain = np.split(folds, len(folds)), self._blank_chain()
        # Later years are predicted from a history that was itself predicted, as they will be in use.
        rounds = min(len(np.unique(self.samples.years)) - 1, 2) if self.own else 0
        for number in range(rounds):
            note(f"Making the training history, round {number + 1} of {rounds}.")
            shorter = replace(self.plan, epochs=max(self.plan.epochs // 2, 1))
            held_out = each_fold if self.plan.ensemble else np.array_split(folds, 2)
            chain = self._predicted(
                self._fit(held_out, chain, shorter, checkpoint.with_stem(f"{checkpoint.stem}-{number}"))
            )
        if rounds:
            note("Training the model itself.")
        return self._fit(each_fold if self.plan.ensemble else [self._safest(folds)], chain, self.plan, checkpoint)

    def _safest(self, folds: np.ndarray) -> np.ndarray:
        """The one fold to hold out: that which takes the least of any class."""
        strata, own = self.targets.strata[self.labelled], self.folds[self.labelled]
        totals = np.maximum(np.bincount(strata), 1)
        return folds[
            [np.argmin([(np.bincount(strata[own == fold], minlength=len(totals)) / totals).max() for fold in folds])]
        ]

    def _blank_chain(self) -> Chain:
        return Chain(self.samples.places, self.samples.years, self.samples.given)

    def _fit(self, held_out: Sequence[np.ndarray], chain: Chain, plan: PixelPlan, checkpoint: Path) -> Fitted:
        config, targets = self._config(len(held_out), chain), self.targets
        torch.manual_seed(plan.seed)
        network, classes = build_ensemble(config), len(config.classes)
        samplers = [
            Sampler(np.flatnonzero(self.labelled & ~np.isin(self.folds, own)), targets.values, classes, plan)
            for own in held_out
        ]
        learner = PixelLearner(network.train(), samplers, self.samples.series, chain, targets.values, config, plan)
        # A narrow network gains nothing from bfloat16.
        run(
            learner,
            range(plan.steps_per_epoch),
            None,
            checkpoint,
            self.job.settings.precision == "float32" or plan.size != "paper",
        )

        candidates = np.flatnonzero(self.labelled & ~self.masked & np.isin(self.folds, np.concatenate(held_out)))
        validated = np.sort(np.random.default_rng(plan.seed).permutation(candidates)[:MOST_VALIDATED])
        scores = self._scores(config, network.eval(), held_out, chain, validated)
        linear = self.job.settings.pixel.linear_path
        if self.job.regress:
            calibration = calibrate_values(scores, targets.values[validated], targets.mean, targets.spread, linear)
        else:
            calibration = calibrate_classes(scores, targets.values[validated], targets.prior, linear)
        config = config.model_copy(update={"calibration": calibration})
        return Fitted(config, network.cpu(), held_out, validated, answers(scores, calibration), learner.losses)

    def _scores(
        self,
        config: PixelConfig,
        network: PixelEnsemble,
        held_out: Sequence[np.ndarray],
        chain: Chain,
        chosen: np.ndarray,
    ) -> np.ndarray:
        """Of each sample, by the member that never saw its fold."""
        scores, device = np.zeros((2, len(chosen), len(config.classes) or 1), np.float32), best_device()
        for member, folds in zip(network.to(device).members, held_out, strict=True):
            own = np.isin(self.folds[chosen], folds)
            scores[:, own] = path_scores(
                partial(_paths, member), config, self.samples.series, chain, chosen[own], device
            )
        return scores

    def _predicted(self, fitted: Fitted) -> Chain:
        """Every year in order, by models that never saw the place's labels."""
        config, chain, samples = fitted.config, self._blank_chain(), self.samples
        classes = Classes.of(config, config.calibration.favour)
        mapped = samples.series.observed() & ~self.masked & np.isin(self.folds, np.concatenate(fitted.held_out))
        chain.record_masked(self.masked)
        for year in np.unique(samples.years)[:-1]:
            chosen = np.flatnonzero(mapped & (samples.years == year))
            for part in np.array_split(chosen, 1 + len(chosen) // MOST_VALIDATED):
                scores = self._scores(config, fitted.network, fitted.held_out, chain, part)
                chain.record(part, *classes.decide(answers(scores, config.calibration)))
        return chain

    def _config(self, members: int, chain: Chain) -> PixelConfig:
        samples, settings = self.samples, self.job.settings
        labelled = np.flatnonzero(self.labelled)
        seen = {
            int(token)
            for part in np.array_split(labelled, 1 + len(labelled) // MOST_VALIDATED)
            for token in np.unique(chain[part].tokens)
        }
        return PixelConfig(
            task="regress" if self.job.regress else "classify",
            size=self.plan.size,
            members=members,
            pixel_size=samples.pixel_size,
            season=samples.series.season,
            yearly=samples.yearly,
            modalities=dict(samples.series.modalities),
            classes=samples.classes.codes,
            legend=samples.classes.legend,
            colours=samples.classes.colours,
            history=self.job.history_of(samples.reader, seen),
            mask=None if samples.masked is None else settings.mask,
        )


def _paths(member: torch.nn.Module, inputs: PixelInputs) -> torch.Tensor:
    return cast(torch.Tensor, member(inputs)[0])
