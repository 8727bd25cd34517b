"""What one step and one epoch of fine-tuning do (TerraFlow, appendix B)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassConfusionMatrix

from terraflow.assessment.scores import Scores
from terraflow.errors import UserError
from terraflow.models.preparation import Inputs
from terraflow.nn.segmenter import Segmenter
from terraflow.training.ground import IGNORE
from terraflow.training.plan import Plan

WARM_UP = 0.05


@dataclass
class Record:
    """What a run has achieved so far. Checkpoints hold it, so it is plain numbers and tensors."""

    losses: list[float]
    mious: list[float]
    best_confusion: list[list[int]]
    best_weights: dict[str, Tensor]

    @property
    def best_epoch(self) -> int:
        # Of equals the later, which has trained longer.
        return len(self.mious) - int(np.argmax(self.mious[::-1]))


class Finetuning(LightningModule):
    def __init__(self, network: Segmenter, classes: int, plan: Plan) -> None:
        super().__init__()
        self.network, self.plan = network, plan
        self.record = Record([], [], [], {})
        self.loss = MeanMetric(nan_strategy="disable")
        self.confusion = MulticlassConfusionMatrix(classes, ignore_index=IGNORE, validate_args=False)

    def on_train_epoch_start(self) -> None:
        # Seeding every epoch lets a resumed run repeat the one that was never stopped.
        torch.manual_seed(int(np.random.SeedSequence([self.plan.seed, self.current_epoch]).generate_state(1)[0]))

    def training_step(self, batch: tuple[Inputs, Tensor], _: int) -> Tensor:
        inputs, targets = batch
        scores = self.network(inputs, self.plan.token_share, self.plan.subsampling)
        total = functional.cross_entropy(scores, targets, ignore_index=IGNORE, reduction="sum")
        loss = total / (targets != IGNORE).sum().clamp(min=1)
        self.loss.update(loss.detach())
        return loss

    def validation_step(self, batch: tuple[Inputs, Tensor], _: int) -> None:
        inputs, targets = batch
        self.confusion.update(self.network(inputs).max(dim=1).indices, targets)

    def on_validation_epoch_end(self) -> None:
        loss, confusion = float(self.loss.compute()), self.confusion.compute().cpu().numpy()
        self.loss.reset()
        self.confusion.reset()
        if not math.isfinite(loss):
            raise UserError("Training diverged. Set a lower learning_rate in --config, and check the imagery's nodata.")
        if not confusion.any():
            raise UserError("No label held out for validation was ever seen clear. Check the cloud masks and nodata.")
        record = self.record
        record.losses.append(loss)
        record.mious.append(Scores.of(np.arange(len(confusion)), confusion).miou)
        if record.best_epoch == len(record.mious):
            record.best_confusion = confusion.tolist()
            record.best_weights = {key: value.to("cpu", copy=True) for key, value in self.network.state_dict().items()}
        if len(record.mious) - record.best_epoch >= self.plan.patience:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = vars(self.record)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.record = Record(**checkpoint["record"])

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        parameters = list(self.network.parameters())
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.plan.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, self.plan.learning_rate, betas=(0.9, 0.95), fused=True)
        steps = self.plan.epochs * self.plan.steps_per_epoch
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
