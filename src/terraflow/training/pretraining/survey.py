"""A first look at a corpus: a sample of its windows, and what each modality will be to the model."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from terraflow.data.corpus import Corpus
from terraflow.data.observations import DAY_ZERO, Observations, Sample
from terraflow.errors import UserError, listing
from terraflow.models.config import Modality
from terraflow.models.describing import describe_modality
from terraflow.models.foundation import FoundationConfig, Vocabulary, class_planes
from terraflow.nn.sizes import PATCH
from terraflow.progress import note, progress_bar
from terraflow.training.pretraining.views import clear_patches, draw_views

SHARDS = 128
PATCHES = 16_384
VALUES = 2**19
OWN_LEVELS = (8, 5, 5, 5)
MOST_CODES = 64


@dataclass(frozen=True)
class Survey:
    images: dict[str, Observations]  # single images from all over the training split, as if they were one series
    modalities: dict[str, Modality]
    vocabularies: dict[str, Vocabulary]
    inherited: set[str]  # the vocabularies that the starting weights know

    def as_pixels(self, name: str) -> bool:
        """Whether a modality's pixels are inputs. Classes are not numbers, so they come as tokens only."""
        return name in self.modalities and not (name in self.vocabularies and self.vocabularies[name].one_hot)


def survey(corpus: Corpus, start: FoundationConfig | None) -> Survey:
    """It depends on no seed, so that runs can share their tokens."""
    images = _sample(corpus, np.random.default_rng(0))
    known = start.vocabularies if start else {}
    modalities, vocabularies = {}, {}
    for name, layer in images.items():
        values = np.moveaxis(layer.values, 1, -1)[layer.valid]
        sources = [known[name].reads] if name in known and not known[name].one_hot else []
        sources += [start.modalities[name]] if start and name in start.modalities else []
        statistics = {band: pair for source in sources for band, pair in source.statistics.items()}
        months = {(DAY_ZERO + timedelta(day)).month for day in ([] if layer.days is None else layer.days.tolist())}
        thinned = values[:: len(values) // VALUES + 1].astype(np.float32)
        modalities[name] = describe_modality(name, layer.bands, thinned, months, name in corpus.static, statistics)
        if _is_predicted(name, corpus):
            codes = np.unique(values).astype(int).tolist() if corpus.kinds[name] == "classes" else []
            vocabularies[name] = _vocabulary(name, modalities[name], codes, known)
    inherited = {name for name, vocabulary in vocabularies.items() if vocabulary is known.get(name)}
    return Survey(images, modalities, vocabularies, inherited)


def _is_predicted(name: str, corpus: Corpus) -> bool:
    """Weather is alike all over a window, and two of Sentinel-2's products repeat a third: these are only inputs."""
    if corpus.kinds[name] == "weather":
        return all(kind == "weather" for kind in corpus.kinds.values())
    return name not in ("S2L1C", "RGB") or "S2L2A" not in corpus.bands


def _vocabulary(name: str, modality: Modality, codes: list[int], known: Mapping[str, Vocabulary]) -> Vocabulary:
    one_hot = 0 < len(codes) <= MOST_CODES and len(modality.bands) == 1
    reads = class_planes(codes, modality.static) if one_hot else modality.model_copy(update={"familiar": None})
    if name in known and set(reads.bands) <= set(known[name].reads.bands):
        if not one_hot and (lacking := [band for band in known[name].reads.bands if band not in reads.bands]):
            note(f"The tokenizer of {name} also knows {listing(lacking)}, which it is given at their means.")
        return known[name]
    if name in known:
        note(f"The starting weights' tokenizer of {name} knows other bands or classes, so it gets a new one.")
    return Vocabulary(levels=OWN_LEVELS, published=False, reads=reads, one_hot=one_hot)


def _sample(corpus: Corpus, random: np.random.Generator) -> dict[str, Observations]:
    chosen = random.permutation(len(corpus.training))[: SHARDS // 16 if corpus.read_whole else SHARDS]
    per_shard = -(-PATCHES * PATCH**2 // (corpus.window**2 * len(chosen)))
    found: dict[str, list[Observations]] = defaultdict(list)
    fault = None
    with progress_bar() as bar:
        for shard in bar.track([corpus.training[index] for index in chosen], description="Sampling the imagery"):
            try:
                places = random.permutation(len(shard))[:per_shard]
                for place in places.tolist():
                    _add_images(shard[place], corpus.window, -(-per_shard // len(places)), found, random)
            except UserError as error:
                fault = error  # it is named and counted when the tokens are made
    if fault and not found:
        raise fault
    if unseen := [name for name in corpus.bands if name not in found]:
        raise UserError(
            f"No clear image of {listing(unseen)} was found in a sample of the imagery. Check its nodata value and the "
            "cloud masks, or list the other `modalities` in the config."
        )
    return {name: _joined(found[name]) for name in corpus.bands}


def _add_images(
    place: Sample, window: int, count: int, found: dict[str, list[Observations]], random: np.random.Generator
) -> None:
    for view in draw_views(place, window, count, random)[:count]:
        for name, layer in view.of(place, window).items():
            if (clear := np.flatnonzero(clear_patches(layer).any(axis=1))).size:
                image = random.choice(clear, 1)
                days = None if layer.days is None else layer.days[image]
                found[name].append(Observations(layer.values[image], layer.valid[image], days, layer.bands))


def _joined(layers: list[Observations]) -> Observations:
    values, valid = (np.concatenate([getattr(layer, part) for layer in layers]) for part in ("values", "valid"))
    days = [layer.days for layer in layers if layer.days is not None]
    return Observations(values, valid, np.concatenate(days) if days else None, layers[0].bands)
