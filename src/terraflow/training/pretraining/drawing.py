"""From a view to a masked sample, and from samples to a batch. Only the chosen patches are ever touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import torch

from terraflow.data.observations import Sample
from terraflow.models.config import Modality
from terraflow.models.preparation import prepare_patches
from terraflow.nn.predictor import Masked, Picked
from terraflow.nn.sizes import PATCH
from terraflow.training.pretraining.masking import Masker, time_steps
from terraflow.training.pretraining.store import HIDDEN

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

# The rows of a table of chosen tokens.
SAMPLE, STEP, PATCH_NUMBER, SLOT, ID = range(5)


@dataclass(frozen=True)
class Draw:
    """The last step holds the static layers."""

    window: Sample
    images: Int[np.ndarray, "modality step"]  # in the window, or -1
    days: Float[np.ndarray, "modality step"]  # since the first
    ids: Int[np.ndarray, "modality step patch"]
    inputs: Bool[np.ndarray, "2 modality step patch"]
    targets: Bool[np.ndarray, "modality step patch"]

    @property
    def input_steps(self) -> Bool[np.ndarray, " step"]:
        return np.asarray(self.inputs.any(axis=(0, 1, 3)))

    def with_shuffled_dates(self, random: np.random.Generator) -> Draw:
        steps = self.days.shape[1] - 1
        return replace(self, days=self.days[:, [*random.permutation(steps), steps]])


@dataclass(frozen=True)
class Drawer:
    modalities: dict[str, Modality]
    masker: Masker
    dates: int
    window: int
    dtype: torch.dtype  # of the pixels. What autocast would narrow anyway travels narrow

    @property
    def predicted(self) -> list[str]:
        return list(compress(self.modalities, self.masker.as_tokens))

    def draw(self, window: Sample, ids: Mapping[str, np.ndarray], random: np.random.Generator) -> Draw:
        none = np.zeros(0, int)
        clear = [np.flatnonzero((ids[name] != HIDDEN).any(axis=1)) if name in ids else none for name in self.modalities]
        all_days = [window[name].days if name in window else None for name in self.modalities]
        dated = [none if days is None else days[own] for days, own in zip(all_days, clear, strict=True)]
        chosen, steps = time_steps(dated, self.masker.as_tokens, self.dates, random)

        images = np.full((len(self.modalities), len(steps) + 1), -1)
        days = np.tile(np.append(steps, 0.0), (len(images), 1))
        grid = np.full((*images.shape, (self.window // PATCH) ** 2), HIDDEN, np.int16)
        for row, name in enumerate(self.modalities):
            if all_days[row] is None:
                images[row, -1] = 0 if clear[row].size else -1
            else:
                present = np.flatnonzero(chosen[row] >= 0)
                images[row, present], days[row, present] = (
                    clear[row][chosen[row, present]],
                    dated[row][chosen[row, present]],
                )
            if name in ids:
                grid[row, images[row] >= 0] = ids[name][images[row, images[row] >= 0]]
        if len(steps):
            # As in the encoder: days since the first image, and static layers at the median.
            observed = days[:, :-1][chosen >= 0]
            days[:, -1] = np.median(observed)
            days -= observed.min()
        return Draw(window, images, days, grid, *self.masker(grid != HIDDEN, random))

    def batch(self, draws: Sequence[Draw]) -> Masked:
        """Every modality is in it, if only with no token, so that every weight gets a gradient."""
        (as_pixels, as_tokens), input_days = _lay_out(draws, [draw.inputs for draw in draws])
        (as_targets,), target_days = _lay_out(draws, [draw.targets[None] for draw in draws])
        pixels, tokens, targets = {}, {}, {}
        for row, name in enumerate(self.modalities):
            if self.masker.as_pixels[row]:
                pixels[name] = _picked(self._pixels(draws, row, name, as_pixels[row]), as_pixels[row])
            if self.masker.as_tokens[row]:
                tokens[name] = _picked(torch.tensor(as_tokens[row][ID]), as_tokens[row])
                targets[name] = _picked(torch.tensor(as_targets[row][ID]), as_targets[row])
        return Masked(pixels, tokens, targets, input_days, target_days, self.window // PATCH)

    def _pixels(self, draws: Sequence[Draw], row: int, name: str, chosen: np.ndarray) -> torch.Tensor:
        modality = self.modalities[name]
        values = torch.empty(chosen.shape[1], len(modality.bands), PATCH**2, dtype=self.dtype)
        edges = chosen[SAMPLE].searchsorted(np.arange(len(draws) + 1)).tolist()
        for draw, start, end in zip(draws, edges, edges[1:], strict=False):
            if start < end:
                images, patches = draw.images[row, chosen[STEP, start:end]], chosen[PATCH_NUMBER, start:end]
                values[start:end] = prepare_patches(draw.window[name], modality, images, patches)
        return values


def _lay_out(
    draws: Sequence[Draw], masks: Sequence[Bool[np.ndarray, "form modality step patch"]]
) -> tuple[list[list[Int[np.ndarray, "5 token"]]], Float[torch.Tensor, "batch slot"]]:
    """Give each chosen token a slot. Returns the tokens of each form and modality, and the slots' days."""
    days = np.zeros((len(draws), max(int(mask.sum()) for mask in masks)), np.float32)
    forms, modalities = masks[0].shape[:2]
    sources, tables = [], []
    for sample, (draw, mask) in enumerate(zip(draws, masks, strict=True)):
        form, row, step, patch = np.unravel_index(np.flatnonzero(mask), mask.shape)
        days[sample, : len(row)] = draw.days[row, step]
        slots = sample * days.shape[1] + np.arange(len(row))
        sources.append(form * modalities + row)
        tables.append([np.full_like(row, sample), step, patch, slots, draw.ids[row, step, patch]])
    table, source = np.concatenate(tables, axis=1), np.concatenate(sources)
    parts = [[table[:, source == form * modalities + row] for row in range(modalities)] for form in range(forms)]
    return parts, torch.from_numpy(days)


def _picked(content: torch.Tensor, chosen: np.ndarray) -> Picked:
    return Picked(content, torch.tensor(chosen[PATCH_NUMBER]), torch.tensor(chosen[SLOT]))
