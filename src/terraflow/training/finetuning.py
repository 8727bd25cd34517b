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
from torchmetrics.classification import MulticlassConfusionMatrix

from terraflow.assessment.scores import Scores
from terraflow.errors import UserError
from terraflow.models.preparation import Inputs
from terraflow.nn.batch_norm import statistics_from
from terraflow.nn.losses import segmentation_loss
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.series import Series
from terraflow.training.ground import IGNORE
from terraflow.training.plan import Plan
from terraflow.training.trainer import Learner

STEPS_AVERAGED = 200


@dataclass
class Record:
    """What a run has achieved so far. Checkpoints hold it, so it is plain numbers and tensors."""

    losses: list[float] = field(default_factory=list)
    mious: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best_confusion: list[list[int]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Finetuning(Learner):
    def __init__(self, network: Segmenter, classes: int, plan: Plan) -> None:
        super().__init__(plan.epochs, plan.steps_per_epoch, plan.seed)
        self.network, self.plan = network, plan
        # A running mean of the weights is what is scored and kept: it scores better, and far more steadily.
        self.averaged = AveragedModel(network, multi_avg_fn=_running_mean, use_buffers=True)
        self.record = Record()
        self.confusion = MulticlassConfusionMatrix(classes, ignore_index=IGNORE, validate_args=False)

    def summary(self) -> str:
        return f"loss {self.record.losses[-1]:.3f}, validation mIoU {self.record.mious[-1]:.3f}"

    def training_step(self, batch: tuple[Inputs, Tensor], _: int) -> Tensor:
        inputs, targets = batch
        inputs = {name: _jittered(series, self.plan.jitter) for name, series in inputs.items()}
        with statistics_from(self.network, targets != IGNORE):
            scores = self.network(inputs, self.plan.token_share, self.plan.subsampling)
        loss = segmentation_loss(scores, targets, self.plan.dice_weight)
        self.loss.update(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.averaged.update_parameters(self.network)

    def validation_step(self, batch: tuple[Inputs, Tensor], _: int) -> None:
        inputs, targets = batch
        self.confusion.update(self.averaged(inputs).max(dim=1).indices, targets)

    def on_validation_epoch_end(self) -> None:
        loss, confusion = self.epoch_loss(), self.confusion.compute().cpu().numpy()
        self.confusion.reset()
        if not confusion.any():
            raise UserError("No label held out for validation was ever seen clear. Check the cloud masks and nodata.")
        record = self.record
        record.losses.append(loss)
        record.mious.append(Scores.of(np.arange(len(confusion)), confusion, {}).miou)
        epoch = len(record.mious)
        # On few held-out labels, a barely trained network can lead by luck: the first quarter does not compete.
        if epoch <= max(self.plan.epochs // 4, 1) or record.mious[-1] >= record.mious[record.best_epoch - 1]:
            record.best_epoch, record.best_confusion = epoch, confusion.tolist()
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
