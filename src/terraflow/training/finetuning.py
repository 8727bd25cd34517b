"""What one step and one epoch of fine-tuning do (TerraFlow, appendix B)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from terraflow.models.preparation import Inputs
from terraflow.nn.batch_norm import statistics_from
from terraflow.nn.segmenter import Segmenter, blended
from terraflow.nn.tokens import Selection
from terraflow.training.disturbing import disturbed
from terraflow.training.held_out import HeldOut
from terraflow.training.tasks import Task
from terraflow.training.trainer import Diverged, Learner

STEPS_AVERAGED = 200


@dataclass
class Record:
    """What a run has achieved so far. Checkpoints hold it, so it is plain numbers and tensors."""

    losses: list[float] = field(default_factory=list)
    measures: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = 0  # in validation
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Finetuning(Learner):
    def __init__(self, network: Segmenter, task: Task, validated: int) -> None:
        """If no pixels are `validated`, the last epoch is kept."""
        super().__init__(task.plan.epochs, task.plan.steps_per_epoch, task.plan.seed)
        self.network, self.task, self.plan, self.validated = network, task, task.plan, validated
        self.selection = Selection(task.config.quota, self.plan.token_share, self.plan.subsampling)
        # A running mean of the weights is what is scored and kept: it scores better, and far more steadily.
        self.averaged = AveragedModel(network, multi_avg_fn=_running_mean, use_buffers=True)
        self.record = Record()
        self._held_out: list[HeldOut] = []

    def summary(self) -> str:
        losses, measures = self.record.losses, self.record.measures
        return f"loss {losses[-1]:.3f}" + (f", validation {self.task.title} {measures[-1]:.3f}" if measures else "")

    def training_step(self, batch: tuple[Inputs, Tensor], number: int) -> Tensor:
        inputs, targets = batch
        with statistics_from(self.network, ~targets.isnan()):
            paths = self.network(disturbed(inputs, self.plan), self.selection, self._is_full(number))
        losses = torch.stack([self.task.loss(scores, targets) for scores in paths])
        self.loss.update(losses.detach().mean())
        return losses.sum()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._is_full(batch_idx):
            self.averaged.update_parameters(self.network)
        if not self.validated and batch_idx + 1 == self.steps_per_epoch:
            self.record.losses.append(self.epoch_loss())
            self._keep(0)

    def validation_step(self, batch: tuple[Inputs, Tensor], _: int) -> None:
        inputs, targets = batch
        paths = self.averaged(inputs, self.task.config.selection)
        self._held_out.append(HeldOut.of(paths, targets, HeldOut.step(self.validated * self.task.config.outputs)))

    def on_validation_epoch_end(self) -> None:
        record, held_out, self._held_out = self.record, HeldOut.joined(self._held_out), []
        record.losses.append(self.epoch_loss())
        if not held_out.paths.isfinite().all():
            raise Diverged
        config = self.task.calibrated(held_out)
        record.measures.append(self.task.scores(config, held_out)[self.task.measure])
        # On few held-out labels, a barely trained network can lead by luck: the first quarter does not compete.
        epoch, first = len(record.measures), max(self.plan.epochs // 4, 1)
        best = max(self.task.sign * measure for measure in record.measures[min(first, epoch) - 1 :])
        outputs = blended(list(held_out.paths), config.blend)[..., None, None]
        loss, tolerance = float(self.task.loss(outputs, held_out.targets[:, None, None])), self.plan.tolerance
        # One pixel of a rare class can make a record score, which a lower loss then overrules.
        is_near = best - self.task.sign * record.measures[-1] <= tolerance * abs(best)
        if epoch <= first or is_near or (tolerance and loss <= record.best_loss):
            self._keep(loss)
        if epoch - record.best_epoch >= self.plan.patience:
            self.trainer.should_stop = True

    def _is_full(self, number: int) -> bool:
        """Whether a step trains the whole network. An epoch's last one does."""
        return (self.steps_per_epoch - 1 - number) % (1 + self.plan.light_steps) == 0

    def _keep(self, loss: float) -> None:
        weights = self.averaged.module.state_dict()
        self.record.best_epoch, self.record.best_loss = len(self.record.losses), loss
        self.record.best_weights = {key: value.to("cpu", copy=True) for key, value in weights.items()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = vars(self.record)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.record = Record(**checkpoint["record"])

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        kinds = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            rate = self.plan.encoder_learning_rate if "transformer" in name else self.plan.learning_rate
            rate = self.plan.detail_learning_rate if name.startswith(("detail", "history")) else rate
            kinds[rate, self.plan.weight_decay * (parameter.ndim > 1)].append(parameter)
        groups = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in kinds.items()]
        return self.optimizer_for(groups)

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)


def _running_mean(means: Sequence[Tensor], latest: Sequence[Tensor], steps: Tensor | int) -> None:
    # Early on the window is short, or the random start would linger.
    share = max(1 / STEPS_AVERAGED, 8 / (8 + int(steps)))
    for mean, value in zip(means, latest, strict=True):
        if mean.is_floating_point():
            mean.lerp_(value, share)
