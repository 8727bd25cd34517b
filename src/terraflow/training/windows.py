"""The windows that a run trains and validates on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import Dataset

from terraflow.data.labels.index import CELL
from terraflow.data.observations import Sample, turned, turned_sample
from terraflow.models.config import Modality
from terraflow.models.preparation import Inputs, prepare
from terraflow.training.ground import Ground

Window = tuple[Sample, np.ndarray]

MOST_VALIDATION_PIXELS = 2**22


class TrainingWindows(Dataset[Window]):
    """Windows drawn around labelled cells and flipped. Each depends on the seed and its index alone."""

    def __init__(self, ground: Ground, side: int, seed: int) -> None:
        self.sites, self.side, self.seed = ground.sites, side, seed
        self.ends = np.cumsum([len(site.training_cells) for site in self.sites])

    def __getitem__(self, index: int) -> Window:
        random = np.random.default_rng([self.seed, index])
        site = self.sites[self.ends.searchsorted(random.integers(self.ends[-1]), side="right")]
        cell = site.training_cells[random.integers(len(site.training_cells))]
        corner = CELL * cell - random.integers(self.side - CELL + 1, size=2)
        top, left = corner.clip(0, np.maximum(np.array(site.grid.shape.yx) - self.side, 0)).tolist()
        sample, targets = site.window(top, left, self.side, validation=False)

        turn = sum(bit for bit in (1, 2, 4) if random.random() < 0.5)
        return turned_sample(sample, turn), turned(targets, turn)


class ValidationWindows(Dataset[Window]):
    """Windows that tile the held-out cells, or a fixed random part of them if they are very many."""

    def __init__(self, ground: Ground, side: int, seed: int, most_pixels: int = 0) -> None:
        self.side = side
        tiles = [
            (site, side * row, side * column)
            for site in ground.sites
            for row, column in np.unique(site.validation_cells * CELL // side, axis=0).tolist()
        ]
        chosen = np.random.default_rng(seed).permutation(len(tiles))[
            : max(MOST_VALIDATION_PIXELS, most_pixels) // side**2
        ]
        self.tiles = [tiles[index] for index in sorted(chosen)]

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
    modalities: dict[str, Modality]

    def __call__(self, windows: list[Window]) -> tuple[Inputs, torch.Tensor]:
        samples, targets = zip(*windows, strict=True)
        return prepare(samples, self.modalities), torch.from_numpy(np.stack(targets))
