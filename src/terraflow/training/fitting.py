"""Feed the fine-tuning its windows."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader

from terraflow.models.precision import best_device
from terraflow.nn.segmenter import Segmenter
from terraflow.training.finetuning import Finetuning, Record
from terraflow.training.ground import Ground
from terraflow.training.site import read_chunk
from terraflow.training.tasks import Task
from terraflow.training.trainer import Stretches, run
from terraflow.training.windows import Batcher, TrainingWindows, ValidationWindows


def fit(network: Segmenter, task: Task, ground: Ground, checkpoint: Path, exact: bool) -> Record:
    """Train, from `checkpoint` if it exists, and leave the network with its best epoch's weights."""
    module, plan = Finetuning(network.train(), task), task.plan
    device = best_device()
    # On a CPU the network needs every core. A GPU needs feeding.
    workers = min(8, suggested_max_num_workers(1)) if device.type == "cuda" else 0
    options: dict[str, Any] = {
        "batch_size": plan.batch_size,
        "collate_fn": Batcher(task.config.modalities),
        "num_workers": workers,
        "persistent_workers": workers > 0,
        "pin_memory": device.type == "cuda",
        # A loader draws from the global generator otherwise, at a moment that differs in a resumed run.
        "generator": torch.Generator(),
    }
    epochs = Stretches(plan.steps_per_epoch * plan.batch_size, lambda: len(module.record.losses))
    training = DataLoader(TrainingWindows(ground, plan.window, plan.seed), sampler=epochs, **options)
    validation = DataLoader(ValidationWindows(ground, plan.window, plan.seed, plan.validation_pixels), **options)
    run(module, training, validation, checkpoint, exact)
    read_chunk.cache_clear()
    network.cpu().load_state_dict(module.record.best_weights)
    return module.record
