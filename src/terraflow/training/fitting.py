"""Run the fine-tuning under Lightning's Trainer."""

import logging
import signal
import time
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import suggested_max_num_workers
from lightning.pytorch.utilities.exceptions import SIGTERMException
from rich.progress import Progress
from torch.utils.data import DataLoader, Sampler

from terraflow.errors import UserError
from terraflow.models.config import ModelConfig
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.nn.segmenter import Segmenter
from terraflow.progress import note, progress_bar
from terraflow.staging import staged
from terraflow.training.finetuning import Finetuning, Record
from terraflow.training.ground import Ground
from terraflow.training.plan import Plan
from terraflow.training.windows import Batcher, TrainingWindows, ValidationWindows

SECONDS_BETWEEN_CHECKPOINTS = 10


def fit(network: Segmenter, config: ModelConfig, ground: Ground, plan: Plan, checkpoint: Path, exact: bool) -> Record:
    """Train, from `checkpoint` if it exists, and leave the network with its best epoch's weights."""
    module = Finetuning(network.train(), len(config.classes), plan)
    device = best_device()
    # On a CPU the network needs every core. A GPU needs feeding.
    workers = min(8, suggested_max_num_workers(1)) if device.type == "cuda" else 0
    options: dict[str, Any] = {
        "batch_size": plan.batch_size,
        "collate_fn": Batcher(config.modalities),
        "num_workers": workers,
        "persistent_workers": workers > 0,
        "pin_memory": device.type == "cuda",
        # A loader draws from the global generator otherwise, at a moment that differs in a resumed run.
        "generator": torch.Generator(),
    }
    training = DataLoader(TrainingWindows(ground, plan.window, plan.seed), sampler=_Epochs(module), **options)
    validation = DataLoader(ValidationWindows(ground, plan.window, plan.seed), **options)
    resuming = zipfile.is_zipfile(checkpoint)
    if resuming:
        note("Resuming the unfinished run.")
    with _quiet_lightning(), _plain_endings(), progress_bar() as bar:
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            plugins=LightningEnvironment(),
            precision="bf16-mixed" if has_bfloat16(device) and not exact else "32-true",
            max_epochs=plan.epochs,
            callbacks=_Companion(module, checkpoint, bar),
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, training, validation, ckpt_path=checkpoint if resuming else None, weights_only=True)
    network.cpu().load_state_dict(module.record.best_weights)
    return module.record


class _Epochs(Sampler[int]):
    """Each epoch's windows are the next stretch of one endless sequence."""

    def __init__(self, module: Finetuning) -> None:
        self.module = module

    def __len__(self) -> int:
        return self.module.plan.steps_per_epoch * self.module.plan.batch_size

    def __iter__(self) -> Iterator[int]:
        start = len(self.module.record.mious) * len(self)
        return iter(range(start, start + len(self)))


class _Companion(Callback):
    """Shows progress and saves checkpoints."""

    def __init__(self, module: Finetuning, checkpoint: Path, bar: Progress) -> None:
        self.module, self.checkpoint, self.bar = module, checkpoint, bar
        self.task = bar.add_task("Training", total=module.plan.epochs * module.plan.steps_per_epoch)
        self.saved = -float("inf")

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self.saved > SECONDS_BETWEEN_CHECKPOINTS and not trainer.should_stop:
            with staged(self.checkpoint.parent) as scratch:
                trainer.save_checkpoint(scratch / self.checkpoint.name, weights_only=False)
            self.saved = time.monotonic()
        record = self.module.record
        note(
            f"epoch {len(record.mious)}/{self.module.plan.epochs}: "
            f"loss {record.losses[-1]:.3f}, validation mIoU {record.mious[-1]:.3f}"
        )


@contextmanager
def _plain_endings() -> Iterator[None]:
    """Lightning makes a kill a successful exit and Ctrl-C a `SystemExit`, and workers add a traceback to messages."""
    try:
        yield
    except SystemExit as stop:
        note("Stopped. The same command resumes.")
        raise SystemExit(128 + signal.SIGTERM) if isinstance(stop, SIGTERMException) else KeyboardInterrupt from None
    except UserError as error:
        raise UserError(str(error).rpartition("UserError: ")[2].strip()) from None
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU is out of memory. Set a smaller batch_size or window in --config.") from error


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its tips and warnings are about choices that are ours, not the user's."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
