"""Run any training under Lightning's Trainer."""

import logging
import math
import signal
import time
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException
from torch.utils.data import Sampler
from torchmetrics import MeanMetric

from terraflow.allocator import keep_freed_memory
from terraflow.errors import UserError
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.progress import note, progress_bar
from terraflow.staging import staged
from terraflow.training.processes import Processes

WARM_UP = 0.05
SECONDS_BETWEEN_CHECKPOINTS = 10


class Diverged(UserError):
    def __init__(self, *_: object) -> None:
        super().__init__("Training diverged. Set a lower learning_rate in --config, and check the imagery's nodata.")


def rate_at(step: int, steps: int) -> float:
    """The share of the learning rate: a warm-up, and a cosine."""
    return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)


class Learner(LightningModule):
    """A run of `epochs` that each begin with a seed of their own, so that a resumed run repeats an unbroken one."""

    saves_every_epoch = False

    def __init__(self, epochs: int, steps_per_epoch: int, seed: int) -> None:
        super().__init__()
        self.epochs, self.steps_per_epoch, self.seed = epochs, steps_per_epoch, seed
        self.loss = MeanMetric(nan_strategy="disable")

    def summary(self) -> str:
        """A line on the epoch that has just ended."""
        raise NotImplementedError

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.current_epoch]).generate_state(1)[0]))

    def epoch_loss(self) -> float:
        loss = float(self.loss.compute())
        self.loss.reset()
        if not math.isfinite(loss):
            raise Diverged
        return loss

    def optimizer_for(self, groups: list[dict[str, Any]]) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
        steps = self.epochs * self.steps_per_epoch
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_at(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class Stretches(Sampler[int]):
    """Each epoch is the next stretch of one endless sequence."""

    def __init__(self, length: int, epochs_done: Callable[[], int]) -> None:
        self.length, self.epochs_done = length, epochs_done

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        start = self.epochs_done() * self.length
        return iter(range(start, start + self.length))


def run(
    module: Learner,
    training: Iterable[Any] | None,
    validation: Iterable[Any] | None,
    checkpoint: Path,
    exact: bool,
    processes: Processes | None = None,
    accumulation: int = 1,
) -> None:
    """Train, from `checkpoint` if it exists."""
    keep_freed_memory()
    device = best_device()
    resuming = zipfile.is_zipfile(checkpoint)
    if resuming:
        note("Resuming the unfinished run.")
    with _quiet_lightning(), _plain_endings():
        trainer = Trainer(
            accelerator=device.type,
            **(processes or Processes()).for_trainer(),
            precision="bf16-mixed" if has_bfloat16(device) and not exact else "32-true",
            max_epochs=module.epochs,
            accumulate_grad_batches=accumulation,
            callbacks=_Companion(module, checkpoint),
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, training, validation, ckpt_path=checkpoint if resuming else None, weights_only=True)


class _Companion(Callback):
    """Shows progress and saves checkpoints."""

    def __init__(self, module: Learner, checkpoint: Path) -> None:
        self.module, self.checkpoint = module, checkpoint
        self.saved = -float("inf")
        self.open = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # This may be a new process.
        self.open.enter_context(_quiet_lightning())
        self.bar = self.open.enter_context(progress_bar()) if trainer.is_global_zero else progress_bar()
        self.task = self.bar.add_task("Training", total=self.module.epochs * self.module.steps_per_epoch)

    def teardown(self, *_: Any, **__: Any) -> None:
        self.open.close()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.open.close()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        due = time.monotonic() - self.saved > SECONDS_BETWEEN_CHECKPOINTS and not trainer.should_stop
        if due or self.module.saves_every_epoch:
            with staged(self.checkpoint.parent) as scratch:
                trainer.save_checkpoint(scratch / self.checkpoint.name, weights_only=False)
            self.saved = time.monotonic()
        if trainer.is_global_zero:
            note(f"epoch {trainer.current_epoch + 1}/{self.module.epochs}: {self.module.summary()}")


@contextmanager
def _plain_endings() -> Iterator[None]:
    """Lightning makes a kill a successful exit and Ctrl-C a `SystemExit`, and workers add a traceback to messages."""
    try:
        yield
    except SystemExit as stop:
        note("Stopped. The same command resumes.")
        raise SystemExit(128 + signal.SIGTERM) if isinstance(stop, SIGTERMException) else KeyboardInterrupt from None
    except ProcessExitedException as error:
        raise UserError(f"Training stopped, as {error}. Was memory short? The same command resumes.") from None
    except (UserError, torch.OutOfMemoryError, ProcessRaisedException) as error:
        # What another process raised arrives as text.
        text = f"{type(error).__name__}: {error}"
        if "Diverged: " in text:
            raise Diverged from None
        if "UserError: " in text:
            raise UserError(text.rpartition("UserError: ")[2].strip()) from None
        if "OutOfMemoryError: " in text:
            raise UserError(
                "The GPU is out of memory. In --config, set a smaller window, or batch_size (device_batch_size for "
                "pretraining)."
            ) from error
        raise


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
