"""An endless, shuffled stream of batches, each a function of the seed and its number alone.

Places are taken in rounds of as many as fit in memory, and a round's views are drawn in random order. Each of the
loader's workers has a lane of rounds to itself, so a place is read once for all its views.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Dataset

from terraflow.data.corpus import Corpus
from terraflow.data.observations import Sample
from terraflow.errors import UserError
from terraflow.nn.predictor import Masked
from terraflow.training.pretraining.drawing import Draw, Drawer
from terraflow.training.pretraining.masking import Masker
from terraflow.training.pretraining.store import Tokenized

ROUND_BYTES = 2**30


@dataclass(frozen=True)
class Places:
    """Usable views, in units that are read together: a place, or a whole shard."""

    shards: Sequence[Tokenized]
    units: Sequence[np.ndarray]  # rows of shard, and row in its table
    unit_bytes: float

    @classmethod
    def of(cls, shards: Sequence[Tokenized], corpus: Corpus, masker: Masker) -> "Places":
        units, places = [], 0
        for number, shard in enumerate(shards):
            rows = np.flatnonzero(shard.column("dates" if masker.splits_time else "patches") >= 2)
            _, starts = np.unique(shard.column("place")[rows], return_index=True)
            views = np.column_stack([np.full_like(rows, number), rows])
            units += np.split(views, [] if corpus.read_whole else starts[1:]) if rows.size else []
            places += len(starts)
        return cls(shards, units, corpus.place_bytes * places / max(len(units), 1))

    def share(self, rank: int, processes: int) -> "Places":
        return Places(self.shards, self.units[rank::processes], self.unit_bytes)


class Stream(Dataset[tuple[Masked, list[str]]]):
    """Each batch comes with the faults of the shards that failed while it was drawn."""

    def __init__(self, places: Places, drawer: Drawer, batch_size: int, seed: Sequence[int], lanes: int = 1) -> None:
        self.places, self.drawer, self.batch_size, self.seed, self.lanes = places, drawer, batch_size, seed, lanes
        self.units_per_round = int(np.clip(ROUND_BYTES // places.unit_bytes, 1, len(places.units)))
        views = self.units_per_round * np.mean([len(unit) for unit in places.units])
        self.batches_per_round = math.ceil(views / batch_size)
        self._round, self._views = -1, np.zeros((0, 2), int)
        self._read: dict[tuple[int, int], tuple[Sample, dict[str, np.ndarray]]] = {}
        self._faults: dict[int, str] = {}

    def __getitem__(self, number: int) -> tuple[Masked, list[str]]:
        return self.drawer.batch(self.draws(number)), list(self._faults.values())

    def draws(self, number: int) -> list[Draw]:
        turn, lane = divmod(number, self.lanes)
        # Lanes are staggered, so that their workers do not all stop to read at once.
        passed, position = divmod(turn + lane * self.batches_per_round // self.lanes, self.batches_per_round)
        self._enter(passed * self.lanes + lane)
        random, draws = np.random.default_rng([*self.seed, 0, number]), []
        for index in range(position * self.batch_size, (position + 1) * self.batch_size):
            shard, row = self._views[index % len(self._views)].tolist()
            places = self.places.shards[shard].column("place")
            place, ids = self._read[shard, int(places[row])]
            view = row - places.searchsorted(places[row])
            window = self.places.shards[shard].view(row).of(place, self.drawer.window)
            draws.append(self.drawer.draw(window, {name: own[view] for name, own in ids.items()}, random))
        return draws

    def _enter(self, number: int) -> None:
        if number == self._round:
            return
        for attempt in range(number, number + len(self.places.units)):
            if len(views := self._load(attempt)):
                self._round, self._views = number, np.random.default_rng([*self.seed, 1, number]).permutation(views)
                return
        raise UserError(f"None of the imagery can be read any more. {next(iter(self._faults.values()))}")

    def _load(self, number: int) -> np.ndarray:
        """Read a round's places, and return their views. A shard that has broken since it was tokenized gives none."""
        shards, count = self.places.shards, len(self.places.units)
        epochs, positions = np.divmod(number * self.units_per_round + np.arange(self.units_per_round), count)
        orders = {
            each: np.random.default_rng([*self.seed, 2, each]).permutation(count) for each in set(epochs.tolist())
        }
        views = np.concatenate(
            [self.places.units[orders[each][at]] for each, at in zip(epochs, positions, strict=True)]
        )
        wanted = sorted({(shard, int(shards[shard].column("place")[row])) for shard, row in views.tolist()})
        self._read = {key: self._read[key] for key in wanted if key in self._read}
        for shard, place in wanted:
            try:
                if (shard, place) not in self._read and shard not in self._faults:
                    sample = shards[shard].shard[place]
                    self._read[shard, place] = sample, shards[shard].ids(place, list(sample))
            except UserError as error:
                self._faults[shard] = str(error)
        return views[~np.isin(views[:, 0], list(self._faults))]
