"""Many pixels' series in ten-day steps: the one path from tables and scenes to the network."""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from terraflow.data.observations import Sample
from terraflow.data.season import Season, dekads
from terraflow.models.config import Modality
from terraflow.models.past import Past
from terraflow.models.pixel.indices import with_indices
from terraflow.nn.pixel import PixelInputs
from terraflow.nn.steps import observed_steps

if TYPE_CHECKING:
    from terraflow.data.tables.rows import Rows

# Sums of whole numbers don't depend on their order, and those of a step's 11 days at most fit in 16 bits.
PER_SPREAD, MOST_SPREADS = 256, 11


class PixelSeries:
    """The mean of each step's clear observations, standardised, in two bytes a value."""

    def __init__(self, modalities: Mapping[str, Modality], season: Season, count: int) -> None:
        self.modalities, self.season = modalities, season
        self._sums, self._counts = {}, {}
        for name, modality in modalities.items():
            steps, kinds = (1, (np.int32, np.int16)) if modality.static else (season.steps, (np.int16, np.int8))
            self._sums[name] = torch.from_numpy(np.zeros((count, steps, len(modality.bands)), kinds[0]))
            self._counts[name] = torch.from_numpy(np.zeros((count, steps), kinds[1]))

    def add_rows(
        self, rows: "Rows", bands: Mapping[str, tuple[str, ...]], samples: np.ndarray, years: np.ndarray
    ) -> None:
        """Each row has its sample, or -1, and each sample its year."""
        steps = self.season.steps_of(dekads(rows.keys["date"].to_numpy()), years[samples])
        for name, values in rows.values.items():
            modality, sums = self.modalities[name], self._sums[name]
            own = np.zeros_like(steps) if modality.static else steps
            kept = np.flatnonzero((own >= 0) & (samples >= 0) & ~np.isnan(values[0]))
            cells = torch.from_numpy(samples[kept] * sums.shape[1] + own[kept])
            values = values[[bands[name].index(band) for band in modality.bands]][:, kept]
            sums.flatten(0, 1).index_add_(0, cells, self._quantised(name, values).T)
            self._counts[name].flatten().index_add_(0, cells, torch.ones(len(cells), dtype=self._counts[name].dtype))

    def add_pixels(self, sample: Sample, pixels: np.ndarray, year: int, first: int = 0) -> None:
        """These pixels of a window, counted row by row, are the samples from `first` on."""
        for name, layer in sample.items():
            sums, counts = (each[name][first : first + len(pixels)] for each in (self._sums, self._counts))
            steps = np.zeros(1, int) if layer.days is None else self.season.steps_of(dekads(layer.days), year)
            total = torch.zeros((*sums.shape[1:], len(pixels)), dtype=sums.dtype)
            seen = torch.zeros((sums.shape[1], len(pixels)), dtype=counts.dtype)
            for step, values, valid in zip(steps, layer.values, layer.valid, strict=True):
                if step >= 0 and valid.any():
                    total[step] += self._quantised(name, values.reshape(len(values), -1).take(pixels, axis=1))
                    seen[step] += torch.from_numpy(valid.ravel().take(pixels))
            sums[:], counts[:] = total.permute(2, 0, 1), seen.T

    def observed(self) -> np.ndarray:
        """The samples that were seen on some date."""
        seen = [self._counts[name].numpy().any(axis=1) for name, each in self.modalities.items() if not each.static]
        return np.asarray(np.any(seen, axis=0))

    def checksum(self) -> list[int]:
        return [zlib.crc32(tensor.numpy().data) for tensor in (*self._sums.values(), *self._counts.values())]

    def take(self, samples: np.ndarray) -> dict[str, Tensor]:
        """Batch, step and band of each modality, with its indices. NaN in gaps."""
        chosen, batch = torch.from_numpy(samples), {}
        for name, modality in self.modalities.items():
            sums, counts = (each[name].index_select(0, chosen).float() for each in (self._sums, self._counts))
            values = sums / (PER_SPREAD * counts[..., None])
            batch[name] = values if modality.static else with_indices(values, name, modality)
        return batch

    def _quantised(self, name: str, values: np.ndarray) -> Tensor:
        """Bands are on the first axis. A gap gives 0."""
        mean, std = (
            torch.tensor(numbers)[:, None] for numbers in (self.modalities[name].mean, self.modalities[name].std)
        )
        scaled = (torch.from_numpy(values) - mean).mul_(PER_SPREAD / std).nan_to_num_()
        limit = PER_SPREAD * MOST_SPREADS
        return scaled.clamp_(-limit, limit).round_().to(self._sums[name].dtype)


def pixel_inputs(batch: Mapping[str, Tensor], modalities: Mapping[str, Modality], past: Past) -> PixelInputs:
    device = next(iter(batch.values())).device
    tokens, confidence = (torch.from_numpy(each).to(device) for each in (past.tokens.astype(np.int64), past.confidence))
    return inputs_of(batch, modalities, tokens, confidence / 100)


def inputs_of(
    batch: Mapping[str, Tensor], modalities: Mapping[str, Modality], tokens: Tensor, confidence: Tensor
) -> PixelInputs:
    static = [batch[name][:, 0].nan_to_num() for name, modality in modalities.items() if modality.static]
    return PixelInputs(
        [observed_steps(batch[name]) for name, modality in modalities.items() if not modality.static],
        torch.cat([*static, torch.ones_like(confidence[:, :1])], dim=1),
        tokens,
        confidence,
    )
