"""The settings of a pixel run, with defaults that follow from the number of samples."""

import math
from dataclasses import dataclass
from typing import Literal

from terraflow.settings import Settings

FEW, MANY = 30_000, 1_000_000
MOST_STEPS_PER_EPOCH = 500


@dataclass(frozen=True)
class PixelPlan:
    size: Literal["small", "medium", "paper"]
    ensemble: bool
    batch_size: int
    steps_per_epoch: int
    epochs: int
    learning_rate: float
    weight_decay: float
    jitter: float
    site_jitter: float
    linear_penalty: float
    focal_gamma: float
    balanced_batches: bool
    class_weights: str
    history_loss_weight: float
    seed: int


def make_plan(samples: int, settings: Settings, epochs: int | None, seed: int) -> PixelPlan:
    scale = (samples > FEW) + (samples > MANY)
    sizes: tuple[Literal["small", "medium", "paper"], ...] = ("small", "medium", "paper")
    size, batch_size = settings.pixel.size or sizes[scale], settings.batch_size or (64, 256, 512)[scale]
    steps_per_epoch = min(max(samples // batch_size, 25), MOST_STEPS_PER_EPOCH)
    return PixelPlan(
        size=size,
        ensemble=samples <= FEW if settings.pixel.ensemble is None else settings.pixel.ensemble,
        batch_size=batch_size,
        steps_per_epoch=steps_per_epoch,
        epochs=epochs or math.ceil(max(12 * math.sqrt(samples), 250) / steps_per_epoch),
        learning_rate=settings.learning_rate or {"small": 3e-3, "medium": 2e-3, "paper": 1e-3}[size],
        weight_decay=settings.weight_decay if "weight_decay" in settings.model_fields_set else (1, 0.2, 0.05)[scale],
        jitter=settings.jitter,
        # Weather and terrain tell places apart, and a network with few places learns those by heart.
        site_jitter=(1, 0.5, 0.1)[scale],
        linear_penalty=25 / samples,
        focal_gamma=settings.pixel.focal_gamma,
        balanced_batches=settings.pixel.balanced_batches,
        class_weights=settings.pixel.class_weights,
        history_loss_weight=settings.history.loss_weight,
        seed=seed,
    )
