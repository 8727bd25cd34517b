"""The token store: for each shard a file with its views and their ids, computed once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout

from terraflow.data.corpus import Corpus, Shard
from terraflow.data.observations import Sample
from terraflow.errors import UserError
from terraflow.fingerprint import digest, fingerprint
from terraflow.progress import note, progress_bar
from terraflow.staging import staged
from terraflow.training.pretraining.tokenizers import Codec, checksum
from terraflow.training.pretraining.views import View, clear_patches, draw_views

HIDDEN = -1
MOST_BROKEN = 0.5
# A shard's table. `dates` and `patches` are the most that any predicted modality has clear in the view.
COLUMNS = ("place", *View._fields, "dates", "patches")


@dataclass(frozen=True)
class Tokenized:
    shard: Shard
    path: Path
    table: np.ndarray  # a row for each view, in the order of the places

    def column(self, name: str) -> np.ndarray:
        return self.table[:, COLUMNS.index(name)]

    def view(self, row: int) -> View:
        return View(*self.table[row, 1:4].tolist())

    def ids(self, place: int, modalities: Sequence[str]) -> dict[str, np.ndarray]:
        """By view, image and patch. A modality that is not predicted has 0 wherever it is not HIDDEN."""
        with safetensors.safe_open(self.path, "numpy") as file:
            return {name: file.get_tensor(f"{place}/{name}") for name in modalities}


@dataclass(frozen=True)
class Store:
    training: list[Tokenized]
    validation: list[Tokenized]
    broken: list[str]  # what is wrong with each shard that is left out


def fill_store(folder: Path, corpus: Corpus, codecs: Mapping[str, Codec], views: int) -> Store:
    """Processes that run at once share the work, and a later run does what is left."""
    recipe = (
        corpus.window,
        views,
        [(name, each.vocabulary.identity, checksum(each.tokenizer)) for name, each in codecs.items()],
    )
    shards = [*corpus.training, *corpus.validation]
    paths = [folder / f"tokens-{fingerprint(recipe, shard.version())}.safetensors" for shard in shards]
    done: dict[int, Tokenized] = {}
    broken: dict[int, str] = {}
    with progress_bar() as bar:
        task = bar.add_task("Computing tokens", total=len(shards))
        for waiting in (False, True):
            for index in sorted(set(range(len(shards))) - done.keys() - broken.keys()):
                shard, path = shards[index], paths[index]
                with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=waiting):
                    try:
                        done[index] = _stored(shard, path) or _tokenize(shard, path, codecs, corpus.window, views)
                    except UserError as error:
                        broken[index] = str(error)
                        note(f"Left out {shard.name}: {error}")
                    bar.advance(task)

    training, validation = ([done[i] for i in sorted(done) if (i < len(corpus.training)) == side] for side in (1, 0))
    if len(broken) > MOST_BROKEN * len(shards) or not training or not validation:
        raise UserError(
            f"{len(broken)} of {len(shards)} shards can't be read, too many to go on. {broken[max(broken)]}"
        )
    if broken:
        note(f"{len(broken)} of {len(shards)} shards can't be read, and are left out.")
    return Store(training, validation, [broken[index] for index in sorted(broken)])


def _stored(shard: Shard, path: Path) -> Tokenized | None:
    with suppress(FileNotFoundError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return Tokenized(shard, path, file.get_tensor("views"))
    return None


def _tokenize(shard: Shard, path: Path, codecs: Mapping[str, Codec], window: int, per_window: int) -> Tokenized:
    tensors: dict[str, np.ndarray] = {}
    rows = []
    for number in range(len(shard)):
        place = shard[number]
        views = draw_views(place, window, per_window, np.random.default_rng(_seed_of(place)))
        ids = {name: _ids(place, name, views, window, codecs.get(name)) for name in place}
        tensors |= {f"{number}/{name}": own for name, own in ids.items()}
        dates = patches = np.zeros(len(views), int)
        for name in ids.keys() & codecs.keys():
            clear, days = ids[name] != HIDDEN, place[name].days
            patches = np.maximum(patches, clear.sum(axis=2).max(axis=1))
            if days is not None:
                dates = np.maximum(dates, [len(set(days[images])) for images in clear.any(axis=2)])
        rows.append(np.column_stack([np.full(len(views), number), views, dates, patches]))
    table = np.concatenate(rows).astype(np.int32)
    with staged(path.parent) as scratch:
        safetensors.numpy.save_file(tensors | {"views": table}, scratch / path.name)
    return Tokenized(shard, path, table)


def _seed_of(place: Sample) -> int:
    """From its pixels, so that the same imagery gets the same views wherever it lies."""
    return int(digest(*(place[name].values[0, 0, ::8, ::8].tobytes() for name in sorted(place))), 16)


def _ids(place: Sample, name: str, views: Sequence[View], window: int, codec: Codec | None) -> np.ndarray:
    found = []
    for view in views:
        layer = view.of({name: place[name]}, window)[name]
        clear = clear_patches(layer)
        ids = np.zeros(clear.shape, np.int16)
        if codec and (images := np.flatnonzero(clear.any(axis=1))).size:
            ids[images] = codec.ids(codec.vocabulary.patches(layer, images))
        found.append(np.where(clear, ids, HIDDEN))
    return np.stack(found)
