"""Pretrain a model, from a corpus to its folder."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from terraflow.assessment.report import pretraining_report
from terraflow.data.corpus import Corpus
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.models.folder import save_model
from terraflow.models.foundation import Foundation
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.progress import note
from terraflow.settings import PretrainingSettings, SizeName
from terraflow.training.pretraining.drawing import Drawer
from terraflow.training.pretraining.examining import examples, held_out_losses
from terraflow.training.pretraining.learner import Pretraining, Record
from terraflow.training.pretraining.masking import Masker
from terraflow.training.pretraining.plan import Plan, budget, make_plan, workers_for
from terraflow.training.pretraining.start import Start, build_foundation
from terraflow.training.pretraining.store import Store, fill_store
from terraflow.training.pretraining.stream import Places, Stream
from terraflow.training.pretraining.survey import survey
from terraflow.training.pretraining.tokenizers import Codec, checksum, codec_for
from terraflow.training.processes import Processes
from terraflow.training.resuming import FOLDER, checkpoint_in, workspace
from terraflow.training.trainer import Diverged, run

LAST_GOOD = "last-good"


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    model: Foundation
    codecs: Mapping[str, Codec]
    store: Store
    drawer: Drawer
    plan: Plan
    training: Places
    validation: Places
    start: str

    def identity(self) -> str:
        """What a resumed run must share with its checkpoint. A shard that was lost meanwhile must not cost days."""
        drawer, shards = self.drawer, (len(self.corpus.training), len(self.corpus.validation))
        statistics = {name: modality.statistics for name, modality in drawer.modalities.items()}
        return fingerprint(shards, statistics, replace(drawer, modalities={}), self.plan, checksum(self.model))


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
            job.model.network, job.plan, job.drawer, job.training, job.validation, workers_for(settings)
        )
        module.compiles = settings.compile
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
                f"{out / LAST_GOOD} holds its weights. Go on from them with --init and a lower learning_rate."
            ) from None
        if processes.is_first:
            _save(job, checkpoint, out)


def prepare(
    corpus: Corpus, start: Start | None, settings: PretrainingSettings, folder: Path, exact: bool, seed: int
) -> Prepared:
    """Everything up to the first step: the tokenizers, the tokens in `folder`, the network and the plan."""
    found = survey(corpus, start.model.config if start else None)
    folder.mkdir(parents=True, exist_ok=True)
    given = {name: start.tokenizer(name, settings.tokenizers) for name in sorted(found.inherited) if start}
    codecs = {}
    for name, vocabulary in found.vocabularies.items():
        codecs[name] = codec_for(
            name, vocabulary, given.get(name), found.images[name], settings.tokenizer_steps, folder
        )
        error, used = (codecs[name].figures()[key] for key in ("error", "used"))
        note(f"Tokens of {name} lose {error:.0%} of its variance, and use {used} of {vocabulary.size} ids.")
    store = fill_store(folder, corpus, codecs, settings.views)

    masker = Masker(
        settings.masking,
        budget(settings.inputs_per_date, corpus.window),
        budget(settings.targets_per_date, corpus.window),
        settings.alpha,
        settings.pixels_only_share,
        as_pixels=tuple(map(found.as_pixels, found.modalities)),
        as_tokens=tuple(name in codecs for name in found.modalities),
    )
    dtype = torch.bfloat16 if has_bfloat16(best_device()) and not exact else torch.float32
    drawer = Drawer(found.modalities, masker, settings.dates, corpus.window, dtype)
    training, validation = (Places.of(shards, corpus, masker) for shards in (store.training, store.validation))
    _require_enough(training, validation, settings, masker)

    size: SizeName = start.model.config.size if start else settings.model or "tiny"
    torch.manual_seed(seed)
    model = build_foundation(start, found, codecs, size, corpus.window, corpus.pixel_size)
    plan = make_plan(settings, size, masker, training, seed)
    return Prepared(
        corpus, model, codecs, store, drawer, plan, training, validation, start.path.name if start else "random weights"
    )


def _require_enough(training: Places, validation: Places, settings: PretrainingSettings, masker: Masker) -> None:
    if not training.units or not validation.units:
        where = "the imagery that is held out for validation" if training.units else "the imagery"
        if masker.splits_time:
            raise UserError(
                f"{masker.strategy} masking needs two clear dates of one modality, and {where} has none. "
                "Give longer series, or use --masking random."
            )
        raise UserError(f"Hardly any of {where} is clear. Check the cloud masks and the nodata values.")
    if len(training.units) < (processes := settings.devices * settings.nodes):
        raise UserError(f"The imagery is too little to share among {processes} processes. Set fewer devices.")


def _save(job: Prepared, checkpoint: Path, out: Path) -> None:
    """From the checkpoint, as the training may have run in other processes."""
    state, model = torch.load(checkpoint, map_location="cpu", weights_only=True), job.model
    record, network = Record(**state["record"]), model.network
    network.load_state_dict({key.removeprefix("network."): value for key, value in state["state_dict"].items()})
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
    }
    tokenizers = {name: {"ids": codec.vocabulary.size} | codec.figures() for name, codec in job.codecs.items()}
    epochs = list(zip(record.losses, record.validation, strict=True))
    report = pretraining_report(facts | asdict(job.plan), losses, rows, tokenizers, epochs, faults)
    save_model(out, model.config.model_copy(update={"held_out": losses}), model.cpu(), report)
    for name, loss in losses.items():
        note(
            f"Loss on hidden dates of {name}: {loss.true_dates:.3f}. With shuffled dates {loss.shuffled_dates:.3f}, "
            f"and by copying the nearest date {loss.nearest_date:.3f}."
        )
    if faults:
        note(f"Shards that could not be read: {len(faults)}. The report names them.")
