"""The settings of a run, with defaults that follow from the amount of data."""

import math
from dataclasses import dataclass

from terraflow.data.labels import CELL
from terraflow.nn.sizes import PATCH
from terraflow.nn.tokens import Subsampling
from terraflow.settings import Settings
from terraflow.training.ground import Ground

WINDOWS = (224, 160, 128, 96, 64, 32)
TOKENS_PER_WINDOW = 3072
PIXELS_PER_BATCH = 2**16
EPOCHS = 40


@dataclass(frozen=True)
class Plan:
    window: int
    concat_dates: int | None
    batch_size: int
    steps_per_epoch: int
    epochs: int
    patience: int
    learning_rate: float
    weight_decay: float
    subsampling: Subsampling
    token_share: float
    seed: int


def make_plan(ground: Ground, settings: Settings, pretrained: bool, epochs: int | None, seed: int) -> Plan:
    images = max(sum(layer.images for layer in site.scene.layers.values()) for site in ground.sites)
    area = CELL**2 * sum(len(site.training_cells) for site in ground.sites)
    window = settings.window or _window(ground, images, area, pretrained)
    batch_size = settings.batch_size or min(max(PIXELS_PER_BATCH // window**2, 4), 16)
    epochs = epochs or EPOCHS
    return Plan(
        window=window,
        concat_dates=settings.concat_dates if settings.pooling == "concat" else None,
        batch_size=batch_size,
        steps_per_epoch=min(max(math.ceil(area / (batch_size * window**2)), 16), 500),
        epochs=epochs,
        patience=settings.patience or max(10, epochs // 3),
        learning_rate=settings.learning_rate or (2e-4 if pretrained else 1e-3),
        weight_decay=settings.weight_decay,
        subsampling=settings.subsampling,
        token_share=settings.token_share or min(max(8 / images, 1 / 3), 1),
        seed=seed,
    )


def _window(ground: Ground, images: int, area: int, pretrained: bool) -> int:
    """The largest window that fits the scenes and the token budget, and leaves enough of them to learn from."""
    largest = 224 if pretrained else 64
    side = sorted(min(site.grid.shape.yx) for site in ground.sites)[len(ground.sites) // 2]
    limit = min(largest, side, PATCH * math.sqrt(TOKENS_PER_WINDOW / images), math.sqrt(area / 32))
    return next((window for window in WINDOWS if window <= limit), WINDOWS[-1])
