"""The settings of a run, with defaults that follow from the amount of data."""

import math
from dataclasses import dataclass

from terraflow.data.labels.index import CELL
from terraflow.nn.sizes import PATCH
from terraflow.nn.tokens import Subsampling
from terraflow.settings import Settings, TaskName
from terraflow.training.ground import Ground

WINDOWS = (224, 160, 128, 96, 64, 32)
WINDOW_FROM_RANDOM = 64
TOKENS_PER_WINDOW = 3072
PIXELS_PER_BATCH = 2**16
EPOCHS = 25


@dataclass(frozen=True)
class Plan:
    window: int
    concat_dates: int | None
    batch_size: int
    steps_per_epoch: int
    validation_pixels: int
    epochs: int
    patience: int
    learning_rate: float
    encoder_learning_rate: float
    jitter: float
    dice_weight: float
    risk_loss: str
    weight_decay: float
    subsampling: Subsampling
    token_share: float
    seed: int


def make_plan(
    ground: Ground, settings: Settings, task: TaskName, known_window: int | None, epochs: int | None, seed: int
) -> Plan:
    images = max(1, *(sum(site.images) for site in ground.sites))
    area = CELL**2 * sum(len(site.training_cells) for site in ground.sites)
    window = settings.window or _window(ground, images, area, known_window)
    batch_size = settings.batch_size or min(max(PIXELS_PER_BATCH // window**2, 4), 64)
    # A mean forgets which date came first. That matters most in short series, where concatenation loses no date.
    longest = max(max(site.images) for site in ground.sites)
    pooling = settings.pooling or ("concat" if task == "risk" or 1 < longest <= settings.concat_dates else "mean")
    epochs = epochs or EPOCHS
    return Plan(
        window=window,
        concat_dates=min(settings.concat_dates, max(longest, 1)) if pooling == "concat" else None,
        batch_size=batch_size,
        steps_per_epoch=min(max(math.ceil(area / (batch_size * window**2)), 16), settings.most_steps_per_epoch),
        validation_pixels=min(area, settings.most_steps_per_epoch * PIXELS_PER_BATCH) // 2,
        epochs=epochs,
        patience=settings.patience or max(10, epochs // 3),
        learning_rate=settings.learning_rate or 6e-4,
        encoder_learning_rate=settings.encoder_learning_rate or settings.learning_rate or 1e-4,
        jitter=settings.jitter,
        dice_weight=settings.dice_weight,
        risk_loss=settings.risk.loss,
        weight_decay=settings.weight_decay,
        subsampling=settings.subsampling,
        token_share=settings.token_share or min(max(8 / images, 1 / 3), 1),
        seed=seed,
    )


def _window(ground: Ground, images: int, area: int, known_window: int | None) -> int:
    """The largest window that fits the scenes and the token budget."""
    # Pretrained weights know their own window. From random ones, many small windows teach more than a few large ones.
    largest = known_window or min(WINDOW_FROM_RANDOM, math.sqrt(area / 32))
    side = sorted(min(site.grid.shape.yx) for site in ground.sites)[len(ground.sites) // 2]
    limit = min(largest, side, PATCH * math.sqrt(TOKENS_PER_WINDOW / images))
    return next((window for window in WINDOWS if window <= limit), WINDOWS[-1])
