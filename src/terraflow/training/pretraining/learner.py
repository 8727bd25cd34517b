"""What one step and one epoch of pretraining do."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.utils.data import DataLoader

from terraflow.errors import listing
from terraflow.models.precision import best_device
from terraflow.nn.predictor import Masked, Predictor, modality_loss, summed_losses
from terraflow.progress import note
from terraflow.training.pretraining.drawing import Drawer
from terraflow.training.pretraining.plan import Plan
from terraflow.training.pretraining.stream import Places, Stream
from terraflow.training.trainer import Diverged, Learner, Stretches

VALIDATION_BATCHES = 16


@dataclass
class Record:
    """Checkpoints hold it, so it is plain values and tensors."""

    losses: list[float] = field(default_factory=list)
    validation: list[dict[str, float]] = field(default_factory=list)  # by modality
    tokens: int = 0
    faults: list[str] = field(default_factory=list)
    # A small archive is soon learned by heart, so the epoch with the lowest validation loss is what is kept.
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Pretraining(Learner):
    saves_every_epoch = True

    def __init__(
        self,
        network: Predictor,
        plan: Plan,
        drawer: Drawer,
        training: Places,
        validation: Places,
        workers: int,
        compiles: bool,
    ) -> None:
        super().__init__(plan.epochs, plan.steps_per_epoch, plan.seed)
        self.network, self.plan, self.drawer, self.workers = network, plan, drawer, workers
        self.training_places, self.validation_places = training, validation
        self.record, self.compiles = Record(), compiles
        self._tokens, self._faults = 0, set[str]()
        self._validated: list[tuple[Tensor, list[int]]] = []

    def summary(self) -> str:
        losses = listing(f"{name} {loss:.3f}" for name, loss in self.record.validation[-1].items())
        return f"{self.record.tokens:,} tokens, loss {self.record.losses[-1]:.3f}, validation {losses}"

    def setup(self, stage: str) -> None:
        for block in (self.network.backbone.transformer, *self.network.decoder) if self.compiles else ():
            block.compile()

    def train_dataloader(self) -> DataLoader[Any]:
        places, seed = self.training_places.share(self.global_rank, self.plan.processes), (self.seed, self.global_rank)
        stream = Stream(places, self.drawer, self.plan.device_batch_size, seed, lanes=max(self.workers, 1))
        epochs = Stretches(self.steps_per_epoch * self.plan.accumulation, lambda: len(self.record.losses))
        return _loader(stream, epochs, self.workers)

    def val_dataloader(self) -> DataLoader[Any]:
        """The same batches in every epoch and every process."""
        stream = Stream(self.validation_places, self.drawer, self.plan.device_batch_size, seed=(0, 0))
        return _loader(stream, range(VALIDATION_BATCHES), min(self.workers, 1))

    def training_step(self, batch: tuple[Masked, list[str]], _: int) -> Tensor:
        masked = self._noted(*batch)
        self._tokens += masked.token_count()
        loss = modality_loss(self.network(masked), masked)
        self.loss.update(loss.detach())
        return loss

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        # The gradients are the same in every process, so they all stop together, and before the weights change.
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True).isfinite():
            raise Diverged

    def validation_step(self, batch: tuple[Masked, list[str]], _: int) -> None:
        masked = self._noted(*batch)
        counts = [len(picked.slots) for picked in masked.targets.values()]
        self._validated.append((summed_losses(self.network(masked), masked).cpu(), counts))

    def on_validation_epoch_end(self) -> None:
        sums, counts = zip(*self._validated, strict=True)
        means = torch.stack(sums).sum(dim=0) / torch.tensor(counts).sum(dim=0)
        if not torch.stack(sums).isfinite().all():
            raise Diverged
        everyone: list[Any] = [(self._tokens, self._faults)] * self.plan.processes
        if self.plan.processes > 1:
            torch.distributed.all_gather_object(everyone, everyone[0])
        record = self.record
        record.losses.append(self.epoch_loss())
        pairs = zip(self.drawer.predicted, means.tolist(), strict=True)
        record.validation.append({name: mean for name, mean in pairs if not math.isnan(mean)})
        totals = [sum(each.values()) for each in record.validation]
        if totals[-1] == min(totals):
            record.best_epoch = len(totals)
            record.best_weights = {key: value.to("cpu", copy=True) for key, value in self.network.state_dict().items()}
        record.tokens += sum(tokens for tokens, _ in everyone)
        record.faults = sorted({*record.faults, *(fault for _, faults in everyone for fault in faults)})
        self._validated, self._tokens = [], 0

    def _noted(self, masked: Masked, faults: list[str]) -> Masked:
        for fault in set(faults) - self._faults:
            note(f"Left out from now on: {fault}")
        self._faults.update(faults)
        return masked

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = vars(self.record)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.record = Record(**checkpoint["record"])

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return self.optimizer_for(
            [
                {
                    "params": [parameter for parameter in trained if (parameter.squeeze().ndim > 1) == decays],
                    "lr": self.plan.learning_rate,
                    "weight_decay": self.plan.weight_decay * decays,
                }
                for decays in (True, False)
            ]
        )


def _loader(stream: Stream, numbers: Iterable[int], workers: int) -> DataLoader[Any]:
    return DataLoader(
        stream,
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        persistent_workers=workers > 0,
        prefetch_factor=4 if workers else None,
        pin_memory=best_device().type == "cuda",
        generator=torch.Generator(),
    )
