"""Run a trained network over its held-out ground."""

from collections.abc import Iterator

import torch
from torch import Tensor

from terraflow.models.config import ModelConfig
from terraflow.models.precision import best_device
from terraflow.models.preparation import Inputs, on_device
from terraflow.nn.segmenter import Segmenter
from terraflow.training.fitting import batches
from terraflow.training.ground import Ground
from terraflow.training.held_out import HeldOut
from terraflow.training.plan import VALIDATED_PIXELS, Plan
from terraflow.training.tasks import task_for
from terraflow.training.windows import ValidationWindows


@torch.no_grad()
def answered(
    network: Segmenter, config: ModelConfig, plan: Plan, windows: ValidationWindows
) -> Iterator[tuple[Inputs, Tensor, list[Tensor]]]:
    network.to(device := best_device())
    for inputs, targets in batches(windows, task_for(config, plan)):
        yield inputs, targets, [each.cpu() for each in network(on_device(inputs, device), config.selection)]


def held_out_of(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> HeldOut:
    windows = ValidationWindows(ground, plan.window, plan.seed, VALIDATED_PIXELS)
    step = HeldOut.step(windows.pixels * config.outputs)
    return HeldOut.joined(
        [HeldOut.of(paths, targets, step) for _, targets, paths in answered(network, config, plan, windows)]
    )


def calibrated(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> ModelConfig:
    return task_for(config, plan).calibrated(held_out_of(network, config, plan, ground))
