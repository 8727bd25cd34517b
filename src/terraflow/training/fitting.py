"""Run fine-tunings, and feed them their windows."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset

from terraflow.models.config import ModelConfig
from terraflow.models.precision import best_device
from terraflow.models.pretrained import Pretrained
from terraflow.nn.segmenter import Segmenter
from terraflow.staging import staged
from terraflow.training.finetuning import Finetuning, Record
from terraflow.training.ground import Ground
from terraflow.training.plan import Plan
from terraflow.training.site import read_chunk
from terraflow.training.start import starting_network
from terraflow.training.tasks import Task, task_for
from terraflow.training.trainer import Stretches, run
from terraflow.training.windows import Batcher, TrainingWindows, ValidationWindows, Window


@dataclass(frozen=True)
class Runs:
    """The trainings that go into one model. Each resumes, and one that is finished is not repeated."""

    checkpoint: Path
    pretrained: Pretrained | None
    exact: bool

    def path(self, name: str, suffix: str = "") -> Path:
        return self.checkpoint.with_name(f"{self.checkpoint.stem}-{name}{suffix}")

    def fit(
        self, name: str, config: ModelConfig, plan: Plan, ground: Ground, network: Segmenter | None = None
    ) -> tuple[Segmenter, Record]:
        """The network, or a new one, with its best epoch's weights."""
        network = network or starting_network(config, self.pretrained, plan)
        if (finished := self.path(name, ".done.ckpt")).exists():
            record = Record(**torch.load(finished, weights_only=True))
        else:
            record = self._train(self.path(name, ".ckpt"), network, task_for(config, plan), ground)
            with staged(finished.parent) as scratch:
                torch.save(vars(record), scratch / finished.name)
            self.path(name, ".ckpt").unlink(missing_ok=True)
        network.cpu().eval().load_state_dict(record.best_weights)
        return network, record

    def _train(self, checkpoint: Path, network: Segmenter, task: Task, ground: Ground) -> Record:
        plan = task.plan
        held_out = ValidationWindows(ground, plan.window, plan.seed, plan.validation_pixels)
        module = Finetuning(network.train(), task, held_out.pixels)
        epochs = Stretches(plan.steps_per_epoch * plan.batch_size, lambda: len(module.record.losses))
        training = batches(TrainingWindows(ground, plan.window, plan.seed), task, epochs)
        run(module, training, batches(held_out, task) if held_out.tiles else None, checkpoint, self.exact)
        read_chunk.cache_clear()
        return module.record


def batches(windows: Dataset[Window], task: Task, sampler: Iterable[int] | None = None) -> DataLoader[Window]:
    # On a CPU the network needs every core. A GPU needs feeding.
    workers = min(8, suggested_max_num_workers(1)) if (has_gpu := best_device().type == "cuda") else 0
    return DataLoader(
        windows,
        task.plan.batch_size,
        sampler=sampler,
        collate_fn=Batcher(task.config),
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=has_gpu,
        # A loader draws from the global generator otherwise, at a moment that differs in a resumed run.
        generator=torch.Generator(),
    )
