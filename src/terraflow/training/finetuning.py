"""What one step and one epoch of fine-tuning do (TerraFlow, appendix B)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from terraflow.errors import UserError
from terraflow.models.preparation import Inputs
from terraflow.nn.batch_norm import statistics_from
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.series import Series
from terraflow.training.tasks import Scores, Task
from terraflow.training.trainer import Diverged, Learner

STEPS_AVERAGED = 200
# The light path must explain what it can before the encoder has learned the scenes by heart.
SEASONAL_PACE = 8


@dataclass
class Record:
    """What a run has achieved so far. Checkpoints hold it, so it is plain numbers and tensors."""

    losses: list[float] = field(default_factory=list)
    measures: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = 0  # in validation
    best_scores: Scores = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Finetuning(Learner):
    def __init__(self, network: Segmenter, task: Task) -> None:
        super().__init__(task.plan.epochs, task.plan.steps_per_epoch, task.plan.seed)
        self.network, self.task, self.plan = network, task, task.plan
        # A running mean of the weights is what is scored and kept: it scores better, and far more steadily.
        self.averaged = AveragedModel(network, multi_avg_fn=_running_mean, use_buffers=True)
        self.record = Record()
        self._validated = np.zeros(2)  # the summed loss, and the pixels

    def summary(self) -> str:
        return f"loss {self.record.losses[-1]:.3f}, validation {self.task.title} {self.record.measures[-1]:.3f}"

    def training_step(self, batch: tuple[Inputs, Tensor], _: int) -> Tensor:
        inputs, targets = batch
        inputs = {name: _jittered(series, self.plan.jitter) for name, series in inputs.items()}
        with statistics_from(self.network, ~targets.isnan()):
            outputs = self.network(inputs, self.plan.token_share, self.plan.subsampling)
        loss = self.task.loss(outputs, targets)
        self.loss.update(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.averaged.update_parameters(self.network)

    def validation_step(self, batch: tuple[Inputs, Tensor], _: int) -> None:
        inputs, targets = batch
        outputs, pixels = self.averaged(inputs), int((~targets.isnan()).sum())
        self.task.add(outputs, targets)
        self._validated += float(self.task.loss(outputs, targets)) * pixels, pixels

    def on_validation_epoch_end(self) -> None:
        record, (summed, pixels) = self.record, self._validated.tolist()
        record.losses.append(self.epoch_loss())
        if not pixels:
            raise UserError("No label held out for validation was ever seen clear. Check the cloud masks and nodata.")
        if not np.isfinite(summed):
            raise Diverged
        scores = self.task.scores()
        self.task.reset()
        self._validated[:] = 0
        record.measures.append(scores[self.task.measure])
        epoch, gain = len(record.measures), record.measures[-1] - record.measures[record.best_epoch - 1]
        # On few held-out labels, a barely trained network can lead by luck: the first quarter does not compete.
        if epoch <= max(self.plan.epochs // 4, 1) or self.task.sign * gain >= 0:
            record.best_epoch, record.best_loss, record.best_scores = epoch, summed / pixels, scores
            weights = self.averaged.module.state_dict()
            record.best_weights = {key: value.to("cpu", copy=True) for key, value in weights.items()}
        if epoch - record.best_epoch >= self.plan.patience:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = vars(self.record)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.record = Record(**checkpoint["record"])

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        kinds = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            rate = self.plan.encoder_learning_rate if "transformer" in name else self.plan.learning_rate
            rate *= SEASONAL_PACE if name.startswith("seasonal") else 1
            kinds[rate, self.plan.weight_decay * (parameter.ndim > 1)].append(parameter)
        groups = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in kinds.items()]
        return self.optimizer_for(groups)

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)


def _jittered(series: Series, spread: float) -> Series:
    """A random gain and offset for each band of each image, so that a scene can't be recognised by its tint."""
    gain, offset = spread * torch.randn(2, *series.values.shape[:3], 1, 1, device=series.values.device)
    return series._replace(values=torch.addcmul(offset, series.values, 1 + gain))


def _running_mean(means: Sequence[Tensor], latest: Sequence[Tensor], steps: Tensor | int) -> None:
    # Early on the window is short, or the random start would linger.
    share = max(1 / STEPS_AVERAGED, 8 / (8 + int(steps)))
    for mean, value in zip(means, latest, strict=True):
        if mean.is_floating_point():
            mean.lerp_(value, share)
