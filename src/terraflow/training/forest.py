"""The random forest that an image model is held against. It reads each pixel as the detail path does."""

import numpy as np
import torch
from torch import Tensor

from terraflow.assessment.baseline import MOST_LEARNED, forest_answers
from terraflow.data.labels.index import CELL
from terraflow.models.preparation import Inputs
from terraflow.nn.course import course, course_arguments
from terraflow.training.ground import Ground
from terraflow.training.held_out import HeldOut
from terraflow.training.start import slots_of
from terraflow.training.statistics import some_corners
from terraflow.training.tasks import Task
from terraflow.training.windows import Batcher

MOST_CELLS, CELLS_AT_ONCE = 4096, 64


class Forest:
    def __init__(self, task: Task, ground: Ground) -> None:
        self.task, self.ground, self.slots = task, ground, slots_of(ground, task.plan)

    def features(self, inputs: Inputs) -> Tensor:
        """By sample, feature, row and column."""
        parts = [
            course(*course_arguments(inputs, name, len(bands), self.slots[name]))[0].flatten(1, 2)
            for name, bands in self.task.config.bands.items()
        ]
        return torch.unflatten(torch.cat(parts, dim=1), 2, next(iter(inputs.values())).values.shape[3:])

    def answers(self, held_out: HeldOut) -> np.ndarray:
        """By pixel and output. `held_out` has the features as its one path."""
        config, sites, parts = self.task.config, self.ground.sites, []
        corners = some_corners(sites, np.random.default_rng(self.task.plan.seed), MOST_CELLS)
        per_cell = sum(site.index.counts.sum() - site.held_out_pixels for site in sites) / sum(
            len(site.training_cells) for site in sites
        )
        step = HeldOut.step(int(per_cell * len(corners)), MOST_LEARNED)
        for start in range(0, len(corners), CELLS_AT_ONCE):
            cells = [site.window(top, left, CELL, False) for site, top, left in corners[start : start + CELLS_AT_ONCE]]
            inputs, targets = Batcher(config)(cells)
            parts.append(HeldOut.of([self.features(inputs)], targets, step))
        learned = HeldOut.joined(parts)
        features, others = learned.paths[0].numpy(), held_out.paths[0].numpy()
        found = forest_answers(features, learned.targets.numpy(), others, len(config.classes))
        return found[:, [config.classes.index(config.risk.disaster)]] if config.risk else found
