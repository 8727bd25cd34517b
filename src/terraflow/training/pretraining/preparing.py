"""Everything up to the first step: the tokenizers, the tokens, the network and the plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from terraflow.data.corpus import Corpus
from terraflow.errors import UserError
from terraflow.fingerprint import fingerprint
from terraflow.models.foundation import Foundation
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.progress import note
from terraflow.settings import PretrainingSettings, SizeName
from terraflow.training.pretraining.drawing import Drawer
from terraflow.training.pretraining.masking import Masker
from terraflow.training.pretraining.plan import Plan, budget, make_plan
from terraflow.training.pretraining.start import Start, build_foundation
from terraflow.training.pretraining.store import Store, fill_store
from terraflow.training.pretraining.stream import Places
from terraflow.training.pretraining.survey import survey
from terraflow.training.pretraining.tokenizers import Codec, checksum, codec_for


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
        drawer, shards = self.drawer, [Path(shard.name).name for shard in self.corpus.training]
        statistics = {name: modality.statistics for name, modality in drawer.modalities.items()}
        return fingerprint(shards, statistics, replace(drawer, modalities={}), self.plan, checksum(self.model))


def prepare(
    corpus: Corpus, start: Start | None, settings: PretrainingSettings, folder: Path, exact: bool, seed: int
) -> Prepared:
    """`folder` is the token store."""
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
