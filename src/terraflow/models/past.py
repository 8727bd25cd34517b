"""Each sample's history, as tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.archive import CROP_TYPES, MASK_CODES, MASKED, Archive, Entries
from terraflow.data.external_mask import ExternalMask
from terraflow.data.observations import Observations, Sample
from terraflow.data.places import Places, count
from terraflow.errors import UserError, listing
from terraflow.nn import history as token
from terraflow.nn.segmenter import HISTORY


@dataclass(frozen=True)
class Past:
    """By sample and year, the latest year first."""

    tokens: np.ndarray
    confidence: np.ndarray  # 0-100, as maps keep it, so that a map read back gives the same history

    @classmethod
    def blank(cls, samples: int, years: int) -> "Past":
        return cls(np.full((samples, years), token.NO_DATA, np.int16), np.zeros((samples, years), np.uint8))

    def __getitem__(self, samples: np.ndarray | slice) -> "Past":
        return Past(self.tokens[samples], self.confidence[samples])

    def __setitem__(self, samples: np.ndarray | slice, other: "Past") -> None:
        self.tokens[samples], self.confidence[samples] = other.tokens, other.confidence

    def without(self, tokens: Sequence[int]) -> "Past":
        return Past(np.where(np.isin(self.tokens, tokens), token.NO_DATA, self.tokens), self.confidence)


@dataclass(frozen=True)
class PastReader:
    classes: Sequence[str]
    renamed: Mapping[str, str | None]  # what the user says that the history's classes are; None for no data
    depth: int
    mask: ExternalMask | None = None

    def read(self, archives: Sequence[Archive], places: Places, year: int) -> Past:
        """The years before `year`, and never that one or a later one. The first archive that knows a place wins."""
        past = Past.blank(count(places), self.depth)
        for column, earlier in enumerate(range(year - 1, year - 1 - self.depth, -1)):
            tokens, confidence = past.tokens[:, column], past.confidence[:, column]
            for archive in (archive for archive in archives if earlier in archive.years):
                vacant = tokens == token.NO_DATA
                for entries in archive.read(places, earlier):
                    found = vacant & ((own := self._tokens(entries)) != token.NO_DATA)
                    if (found & (tokens != token.NO_DATA) & (tokens != own)).any():
                        raise UserError(
                            f"{entries.path} contradicts another map of {earlier} in the history. Keep one."
                        )
                    tokens[found], confidence[found] = own[found], np.rint(entries.confidence[found])
            if self.mask and self.mask.covers(earlier) and (mapped := tokens != token.NO_DATA).any():
                tokens[mapped & self.mask.read(places, earlier)] = token.MASKED
        return past

    def _tokens(self, entries: Entries) -> np.ndarray:
        known = {"": token.NO_DATA, MASKED: token.MASKED} | dict.fromkeys(map(str, MASK_CODES), token.MASKED)
        known |= {name.casefold(): number for number, name in enumerate(self.classes, token.FIRST_CLASS)}
        if entries.is_copernicus and not known.keys().isdisjoint(CROP_TYPES):
            # The model has Copernicus's codes, if not all of them.
            known = dict.fromkeys(CROP_TYPES, token.NO_DATA) | known
        renamed = {} if entries.is_ours else self.renamed
        names = [(renamed.get(name, name) or "").casefold() for name in entries.names]
        for position in np.unique(entries.positions[entries.positions >= 0]):
            if names[position] not in known:
                raise UserError(
                    f"{entries.path} holds the class {entries.names[position]}, and the model's are "
                    f"{listing(self.classes, 20)}.\nSay in the config which of them it is, `{MASKED}`, or null for no "
                    f"data:  history: {{classes: {{{entries.names[position]}: null}}}}"
                )
        return np.take([*(known.get(name, token.NO_DATA) for name in names), token.NO_DATA], entries.positions)


class Chain:
    """The history of samples that are predicted together, year after year. What is `given` wins over their own."""

    def __init__(self, places: np.ndarray, years: np.ndarray, given: Past) -> None:
        self._keys, self._given = places.astype(np.int64) * 10_000 + years, given
        self._order = np.argsort(self._keys)
        self._sorted = self._keys[self._order]
        self._answers = Past.blank(len(places), 1)

    def record(self, samples: np.ndarray, classes: np.ndarray, confidence: np.ndarray) -> None:
        """`classes` are positions among the model's."""
        self._answers.tokens[samples, 0], self._answers.confidence[samples, 0] = token.FIRST_CLASS + classes, confidence

    def record_masked(self, masked: np.ndarray) -> None:
        self._answers.tokens[masked] = token.MASKED

    def __getitem__(self, samples: np.ndarray) -> Past:
        given = self._given[samples]
        wanted = self._keys[samples, None] - 1 - np.arange(given.tokens.shape[1])
        found = self._sorted.searchsorted(wanted).clip(max=len(self._sorted) - 1)
        own = (self._sorted[found] == wanted) & (given.tokens == token.NO_DATA)
        earlier = self._order[found]
        return Past(
            np.where(own, self._answers.tokens[earlier, 0], given.tokens),
            np.where(own, self._answers.confidence[earlier, 0], given.confidence),
        )


@dataclass(frozen=True)
class PastLayer:
    """The history of a scene's year, as an image network reads it."""

    reader: PastReader
    archives: Sequence[Archive]
    year: int

    def read(self, grid: GeoBox) -> Sample:
        past = self.reader.read(self.archives, grid, self.year)
        values = np.array([past.tokens.T, past.confidence.T / 100], np.float32).swapaxes(0, 1)
        values = values.reshape(-1, 2, *grid.shape.yx)
        return {HISTORY: Observations(values, np.zeros_like(values[:, 0], bool), None, ("token", "confidence"))}

    def version(self) -> object:
        years = range(self.year - self.reader.depth, self.year)
        return [archive.version(year) for archive in self.archives for year in years], self.reader.renamed
