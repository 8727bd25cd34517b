"""Which samples have a label to learn, once the mask has had its say."""

from dataclasses import dataclass

import numpy as np

from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.training.job import Job
from terraflow.training.pixel.samples import TrainingSamples


@dataclass(frozen=True)
class Targets:
    values: np.ndarray  # classes' positions, or standardised values
    strata: np.ndarray  # classes' positions, or ranges of values; -1 where there is nothing to learn
    prior: np.ndarray
    mean: float = 0
    spread: float = 1


def targets_of(samples: TrainingSamples, job: Job) -> Targets:
    labels, observed = samples.targets, samples.series.observed()
    labelled = ~np.isnan(labels)
    if unseen := int((labelled & ~observed).sum()):
        years = f" (in {listing(np.unique(samples.years[labelled & ~observed]))})" * samples.yearly
        note(f"Left out {unseen:,} labelled samples that have no clear observation{years}.")
    usable = labelled & observed
    masked = np.zeros_like(usable) if samples.masked is None else samples.masked
    if not (usable & ~masked).any():
        raise UserError(
            "Every label is masked or has no clear observation. Check the mask's codes and the cloud masks."
        )
    if job.regress:
        usable &= ~masked
        mean, spread = float(labels[usable].mean()), float(labels[usable].std())
        ranges = np.quantile(labels[usable], [0.2, 0.4, 0.6, 0.8]).searchsorted(labels)
        return Targets(
            ((labels - mean) / spread).astype(np.float32), np.where(usable, ranges, -1), np.zeros(0), mean, spread
        )

    classes = samples.classes
    positions = np.searchsorted(classes.codes, np.nan_to_num(labels)).clip(max=len(classes.codes) - 1)
    drawn = np.bincount(positions[labelled], minlength=len(classes.codes))
    represents = (
        np.array([samples.totals.get(code, count) for code, count in zip(classes.codes, drawn, strict=True)]) / drawn
    )
    weights = represents[positions]
    if masked.any():
        _refuse_inverted_mask(masked[usable], positions[usable])
        if into := job.settings.mask.into:
            positions = np.where(masked, classes.position(into, "mask: into"), positions)
    # The network never has to answer for masked places. Folded into a class, they still show it what that looks like.
    prior = np.bincount(positions[usable & ~masked], weights[usable & ~masked], len(classes.codes)) + 0.1
    usable &= ~masked | bool(job.settings.mask.into)
    counts = np.bincount(positions[usable], minlength=len(classes.codes))
    if rare := [name for name, count in zip(classes.names, counts, strict=True) if 0 < count < 5]:
        note(
            f"Fewer than 5 samples of {listing(rare)}: expect such a class to be missed, and its scores to mean little."
        )
    return Targets(positions, np.where(usable, positions, -1), prior / prior.sum())


def _refuse_inverted_mask(masked: np.ndarray, positions: np.ndarray) -> None:
    shares = np.bincount(positions, masked) / np.maximum(np.bincount(positions), 1)
    if np.mean(shares > 0.8) > 0.5:
        raise UserError(
            "The mask covers most of the labels of most classes, so it seems to mark the cropland and not the rest. "
            "List the codes that mean no crop in the config:  mask: {codes: [0]}"
        )
