"""The windows that a run trains and validates on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import Dataset

from terraflow.data.labels.index import CELL
from terraflow.data.observations import Sample, turned, turned_sample
from terraflow.models.config import ModelConfig
from terraflow.models.preparation import Inputs, prepare
from terraflow.training.ground import Ground
from terraflow.training.plan import MOST_VALIDATED_PIXELS
from terraflow.training.site import CHUNKS_KEPT, Site

Window = tuple[Sample, np.ndarray]


class _Cells:
    def __init__(self, sites: Sequence[Site]) -> None:
        self.sites, self.ends = sites, np.cumsum([len(site.training_cells) for site in sites])

    def draw(self, random: np.random.Generator) -> tuple[Site, np.ndarray]:
        site = self.sites[self.ends.searchsorted(random.integers(self.ends[-1]), side="right")]
        return site, site.training_cells[random.integers(len(site.training_cells))]


class TrainingWindows(Dataset[Window]):
    """Windows drawn around labelled cells and flipped. Each depends on the seed and its index alone.

    Of scenes that are read in chunks, a few chunks at a time supply all windows.
    """

    def __init__(self, ground: Ground, side: int, seed: int) -> None:
        self.side, self.seed = side, seed
        self.anywhere = _Cells(ground.sites)
        self.chunked = _Cells([site for site in ground.sites if site.chunk > side])
        # A chunk is covered about once before the next takes its place.
        self.turn = max((site.chunk**2 // side**2 for site in self.chunked.sites), default=1)

    def __getitem__(self, index: int) -> Window:
        random = np.random.default_rng([self.seed, index])
        site, cell = self.anywhere.draw(random)
        lowest, highest = np.zeros(2, int), np.array(site.grid.shape.yx)
        if site.chunk > self.side:
            turn, slot = divmod(index, CHUNKS_KEPT)
            site, anchor = self.chunked.draw(np.random.default_rng([self.seed, turn // self.turn, slot, 1]))
            cell, lowest = random.choice(site.cells_around(anchor)), CELL * anchor // site.chunk * site.chunk
            highest = np.minimum(lowest + site.chunk, site.grid.shape.yx)
        corner = CELL * cell - random.integers(self.side - CELL + 1, size=2)
        top, left = corner.clip(lowest, np.maximum(highest - self.side, lowest)).tolist()
        sample, targets = site.window(top, left, self.side, validation=False)

        turn = sum(bit for bit in (1, 2, 4) if random.random() < 0.5)
        return turned_sample(sample, turn), turned(targets, turn)


class ValidationWindows(Dataset[Window]):
    """Windows that tile the held-out cells, or a fixed random part of them if they are very many."""

    def __init__(self, ground: Ground, side: int, seed: int, most_pixels: int) -> None:
        self.side = side
        together, labels = defaultdict(list), Counter[tuple[Site, int, int]]()
        for site in ground.sites:
            corners, cells = np.unique(site.validation_cells * CELL // side * side, axis=0, return_counts=True)
            unit, per_cell = max(site.chunk, side), site.held_out_pixels / max(cells.sum(), 1)
            for (top, left), count in zip(corners.tolist(), cells.tolist(), strict=True):
                together[key := (site, top // unit, left // unit)].append((site, top, left))
                labels[key] += round(count * per_cell)
        keys = list(together)
        sizes = np.array([(labels[key], len(together[key]) * side**2) for key in keys], int).reshape(-1, 2)
        order = np.random.default_rng(seed).permutation(len(keys))
        # Sparse labels take more windows, up to a limit.
        fits = (
            sizes[order].cumsum(axis=0) - sizes[order] < (most_pixels, max(most_pixels, MOST_VALIDATED_PIXELS))
        ).all(axis=1)
        self.tiles = [tile for index in sorted(order[fits]) for tile in together[keys[index]]]
        self.pixels = int(sizes[order[fits], 0].sum())  # that are labelled, about

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> Window:
        site, tile_top, tile_left = self.tiles[index]
        top = max(min(tile_top, site.grid.height - self.side), 0)
        left = max(min(tile_left, site.grid.width - self.side), 0)
        sample, targets = site.window(top, left, self.side, validation=True)
        # A window moved back from the scene's edge must not count its neighbour's pixels again.
        targets[: tile_top - top] = targets[:, : tile_left - left] = np.nan
        return sample, targets


@dataclass(frozen=True)
class Batcher:
    config: ModelConfig

    def __call__(self, windows: list[Window]) -> tuple[Inputs, torch.Tensor]:
        samples, targets = zip(*windows, strict=True)
        return prepare(samples, self.config), torch.from_numpy(np.stack(targets))
