"""Train an ensemble's members side by side, each on samples of its own (the crop paper, section 2B)."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional

from terraflow.models.past import Chain
from terraflow.models.pixel.config import PixelConfig
from terraflow.models.pixel.series import PixelSeries, pixel_inputs
from terraflow.nn.losses import focal_loss
from terraflow.nn.pixel import LINEAR_GAIN, PixelEnsemble, PixelNetwork
from terraflow.training.pixel.disturbing import disturbed, shortened
from terraflow.training.pixel.plan import PixelPlan
from terraflow.training.trainer import Learner


class Sampler:
    """Draws a member's samples. Balanced, it draws a class first, and each class is as likely."""

    def __init__(self, samples: np.ndarray, targets: np.ndarray, classes: int, plan: PixelPlan) -> None:
        kinds = targets[samples] if classes else np.zeros(len(samples), np.int64)
        self._samples = samples[np.argsort(kinds, kind="stable")]
        counts = torch.from_numpy(np.bincount(kinds, minlength=classes))
        self._counts, self._firsts = counts, counts.cumsum(0) - counts
        self._chances = (counts > 0).float() if plan.balanced_batches else counts.float()
        shares = counts.clamp(min=1) / counts.sum()
        self.weights = 1 / (shares * len(shares)) if plan.class_weights != "none" else torch.ones_like(shares)
        # Added to the scores in training, so that the network itself learns none of the classes' frequencies.
        self.log_prior = torch.zeros_like(shares) if plan.balanced_batches else (shares * self.weights).log()

    def draw(self, count: int) -> np.ndarray:
        kinds = torch.multinomial(self._chances, count, replacement=True)
        offsets = (torch.rand(count, dtype=torch.float64) * self._counts[kinds]).long()
        return np.asarray(self._samples[(self._firsts[kinds] + offsets).numpy()])


class PixelLearner(Learner):
    def __init__(
        self,
        network: PixelEnsemble,
        samplers: Sequence[Sampler],
        series: PixelSeries,
        past: Chain,
        targets: np.ndarray,
        config: PixelConfig,
        plan: PixelPlan,
    ) -> None:
        """`targets` are classes' positions, or standardised values."""
        super().__init__(plan.epochs, plan.steps_per_epoch, plan.seed)
        self.network, self.plan, self.untrained = network, plan, config.history.untrained if config.history else ()
        self.samplers, self.series, self.past, self.targets = samplers, series, past, targets
        self.losses: list[float] = []

    def summary(self) -> str:
        return f"loss {self.losses[-1]:.3f}"

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx + 1 == self.steps_per_epoch:
            self.losses.append(self.epoch_loss())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["losses"] = self.losses

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.losses = checkpoint["losses"]

    def training_step(self, *_: Any) -> Tensor:
        members = cast(Sequence[PixelNetwork], self.network.members)
        loss = torch.stack([self._loss(*pair) for pair in zip(members, self.samplers, strict=True)])
        self.loss.update(loss.detach().mean())
        return loss.sum()

    def _loss(self, member: PixelNetwork, sampler: Sampler) -> Tensor:
        samples = sampler.draw(self.plan.batch_size)
        batch = {name: each.to(self.device) for name, each in disturbed(self.series.take(samples), self.plan).items()}
        past = shortened(self.past[samples].without(self.untrained))
        scores, from_history = member(pixel_inputs(batch, self.series.modalities, past))
        targets = torch.from_numpy(self.targets[samples]).to(self.device)
        loss = self.plan.linear_penalty * (LINEAR_GAIN * member.linear.weight).square().sum()
        if targets.is_floating_point():
            return loss + functional.huber_loss(scores[..., 0].float(), targets.expand(2, -1), delta=2) * 2
        log_prior, weights = sampler.log_prior.to(self.device), sampler.weights.to(self.device)
        loss = loss + focal_loss(scores + log_prior, targets, self.plan.focal_gamma, weights)
        if from_history is None:
            return loss
        return loss + self.plan.history_loss_weight * focal_loss(
            from_history + log_prior, targets, self.plan.focal_gamma, weights
        )

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        matrices, others = list[Tensor](), list[Tensor]()
        for name, parameter in self.network.named_parameters():
            decays = parameter.ndim > 1 and ".linear." not in name and ".history." not in name
            (matrices if decays else others).append(parameter)
        rate = self.plan.learning_rate
        return self.optimizer_for(
            [
                {"params": matrices, "lr": rate, "weight_decay": self.plan.weight_decay},
                {"params": others, "lr": rate, "weight_decay": 0},
            ]
        )

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        for member in self.network.members:
            torch.nn.utils.clip_grad_norm_(member.parameters(), 5.0, foreach=True)
