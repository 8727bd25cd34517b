"""Pretrain a model, from a corpus to its folder."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import torch

from terraflow.assessment.report import pretraining_report
from terraflow.data.corpus import Corpus
from terraflow.errors import UserError, listing
from terraflow.models.folder import save_model
from terraflow.models.precision import best_device
from terraflow.progress import note
from terraflow.settings import PretrainingSettings
from terraflow.training.pretraining.examining import examples, held_out_losses
from terraflow.training.pretraining.learner import Pretraining, Record
from terraflow.training.pretraining.plan import workers_for
from terraflow.training.pretraining.preparing import Prepared, prepare
from terraflow.training.pretraining.start import Start
from terraflow.training.pretraining.stream import Places, Stream
from terraflow.training.processes import Processes
from terraflow.training.resuming import FOLDER, checkpoint_in, workspace
from terraflow.training.trainer import Diverged, run

LAST_GOOD = "last-good"


def pretrain_model(
    corpus: Corpus, start: Start | None, settings: PretrainingSettings, out: Path, exact: bool, seed: int
) -> None:
    """Under torchrun or SLURM every process runs this, and the first one looks after the folder."""
    processes = Processes(settings.devices, settings.nodes)
    processes.claim_gpu()
    with workspace(out) if processes.is_first else nullcontext(out / FOLDER) as folder:
        job = prepare(corpus, start, settings, settings.token_store or folder / "tokens", exact, seed)
        checkpoint = checkpoint_in(folder, job.identity())
        module = Pretraining(
            job.model.network,
            job.plan,
            job.drawer,
            job.training,
            job.validation,
            workers_for(settings),
            settings.compile,
        )
        note(
            f"Pretraining {job.model.config.size} on {listing(corpus.bands)} with {settings.masking} masking, "
            f"in windows of {corpus.window} pixels, for {job.plan.epochs * job.plan.steps_per_epoch:,} steps. "
            f"Validating on {corpus.split}."
        )
        try:
            run(module, None, None, checkpoint, exact, processes, job.plan.accumulation)
        except Diverged:
            if not processes.is_first or not checkpoint.exists():
                raise
            _save(job, checkpoint, out / LAST_GOOD)
            raise UserError(
                f"The loss is no longer finite, so the run has stopped. The last good checkpoint is intact, and "
                f"{out / LAST_GOOD} holds the best weights. Go on from them with --init and a lower learning_rate."
            ) from None
        if processes.is_first:
            _save(job, checkpoint, out)


def _save(job: Prepared, checkpoint: Path, out: Path) -> None:
    """From the checkpoint, as the training may have run in other processes."""
    record = Record(**torch.load(checkpoint, map_location="cpu", weights_only=True)["record"])
    model, network = job.model, job.model.network
    network.load_state_dict(record.best_weights)
    masker = replace(job.drawer.masker, strategy="tds")
    drawer = replace(job.drawer, masker=masker, dates=max(job.drawer.dates, 2), dtype=torch.float32)
    losses, rows = {}, []
    if (places := Places.of(job.store.validation, job.corpus, masker)).units:
        stream = Stream(places, drawer, job.plan.device_batch_size, seed=(0, 0))
        network.to(best_device())
        losses, rows = held_out_losses(network, stream, job.codecs), examples(network, stream, job.codecs)

    faults = [*job.store.broken, *record.faults]
    facts = {
        "model": model.config.size,
        "start": job.start,
        "modalities": listing(job.corpus.bands),
        "masking": job.drawer.masker.strategy,
        "window": job.corpus.window,
        "tokens": f"{record.tokens:,}",
        "validation": job.corpus.split,
        "best_epoch": record.best_epoch,
    }
    tokenizers = {name: {"ids": codec.vocabulary.size} | codec.figures() for name, codec in job.codecs.items()}
    epochs = list(zip(record.losses, record.validation, strict=True))
    report = pretraining_report(facts | asdict(job.plan), losses, rows, tokenizers, epochs, faults)
    save_model(out, model.config.model_copy(update={"held_out": losses}), model.cpu(), report)
    note(f"Kept epoch {record.best_epoch}.")
    for name, loss in losses.items():
        note(
            f"Loss on hidden dates of {name}: {loss.true_dates:.3f}. With shuffled dates {loss.shuffled_dates:.3f}, "
            f"and by copying the nearest date {loss.nearest_date:.3f}."
        )
    if faults:
        note(f"Shards that could not be read: {len(faults)}. The report names them.")
