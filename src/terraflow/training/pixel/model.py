"""Train a pixel model, from its samples to its folder."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from terraflow.errors import listing
from terraflow.fingerprint import fingerprint
from terraflow.models.folder import save_model
from terraflow.progress import note
from terraflow.training.job import Job
from terraflow.training.pixel.examining import examined
from terraflow.training.pixel.rounds import Rounds
from terraflow.training.pixel.samples import TrainingSamples
from terraflow.training.resuming import checkpoint_for


def train_pixel_model(samples: TrainingSamples, job: Job, epochs: int | None, out: Path) -> None:
    rounds = Rounds(samples, job, epochs)
    years = np.unique(samples.years[rounds.labelled])
    start, end = samples.series.season.period(int(years[-1]))
    facts = {
        "model": "pixel",
        "modalities": listing(samples.series.modalities),
        "labels": f"{rounds.labelled.sum():,}" + f" of {listing(years, 20)}" * samples.yearly,
        "season": f"{start:%d %b} to {end:%d %b}, in {samples.series.season.steps} steps",
    }
    note("Training the pixel model on {modalities}. Labels: {labels}. Season: {season}.".format(**facts))
    with checkpoint_for(out, fingerprint(rounds.version())) as checkpoint:
        fitted = rounds.fit(checkpoint)
        config = fitted.config
        facts |= {
            "history": f"{config.history.years} years, " + ("its own" if rounds.own else "given")
            if config.history
            else "none",
            "validation": f"{len(fitted.held_out)} of {len(np.unique(rounds.folds))} folds of whole places",
        }
        scores, report = examined(rounds, fitted, facts | asdict(rounds.plan))
        save_model(out, config, fitted.network, report)
    headline = "RMSE {rmse:.4g}" if job.regress else "mean F1 {mean_f1:.3f}, mIoU {miou:.3f}"
    note(f"On {facts['validation']}: {headline.format(**scores)}.")
