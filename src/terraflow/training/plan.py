"""The settings of a run, with defaults that follow from the amount of data."""

import math
from dataclasses import dataclass, replace
from typing import Any

from terraflow.data.labels.index import CELL
from terraflow.nn.sizes import PATCH, TOKENS_PER_WINDOW
from terraflow.nn.tokens import Subsampling
from terraflow.settings import Settings, TaskName
from terraflow.training.ground import Ground

WINDOWS = (224, 160, 128, 96, 64, 32)
WINDOW_FROM_RANDOM = 64
TOKENS_PER_PATCH = 3
PIXELS_PER_BATCH, FEWEST_PIXELS_PER_BATCH = 2**16, 2**14
EPOCHS, FEWEST_STEPS = 25, 16
# A step of the detail path alone costs a tenth as much, and a random encoder has little to add to it.
LIGHT_STEPS_FROM_RANDOM = 7
# Smaller differences between epochs are luck, and the later one has had the rest of its schedule.
TOLERANCE = 0.03
SHORT_SERIES = 4  # images, of which each one matters
VALIDATED_PIXELS, MOST_VALIDATED_PIXELS = 2**19, 2**22


@dataclass(frozen=True)
class Plan:
    window: int
    concat_dates: int | None
    batch_size: int
    steps_per_epoch: int
    freeze_encoder: bool
    light_steps: int  # before each step of the whole network
    validation_pixels: int  # after each epoch
    folds: int
    epochs: int
    patience: int
    tolerance: float  # a later epoch replaces the best one unless it scores worse by more than this share
    learning_rate: float
    encoder_learning_rate: float
    detail_learning_rate: float
    jitter: float
    static_jitter: float
    drop_dates: float
    drop_modalities: float
    shift_days: float
    dice_weight: float
    risk_loss: str
    weight_decay: float
    tokens_per_patch: int | None
    subsampling: Subsampling
    token_share: float
    seed: int

    def last_stage(self) -> "Plan":
        """A fifth as long and a third as fast, on new windows."""
        epochs = math.ceil(self.epochs / 5)
        rates: dict[str, Any] = {
            name: value / 3 for name, value in vars(self).items() if name.endswith("learning_rate")
        }
        steps = math.ceil(self.steps_per_epoch * self.epochs / (5 * epochs))
        return replace(self, epochs=epochs, steps_per_epoch=steps, seed=self.seed + 1, **rates)


def make_plan(
    ground: Ground, settings: Settings, task: TaskName, known_window: int | None, epochs: int | None, seed: int
) -> Plan:
    images = max(1, *(sum(site.images.values()) for site in ground.sites))
    area = CELL**2 * sum(len(site.training_cells) for site in ground.sites)
    # A mean forgets which date came first. That matters most in short series, where concatenation loses no date.
    longest = max(max(site.images.values()) for site in ground.sites)
    pooling = settings.pooling or ("concat" if task == "risk" or 1 < longest <= settings.concat_dates else "mean")
    per_patch = _tokens_per_patch(settings, pooling)
    window = settings.window or _window(ground, min(images, per_patch or images), area, known_window)
    pixels = min(max(area, FEWEST_PIXELS_PER_BATCH), PIXELS_PER_BATCH)
    batch_size = settings.batch_size or min(max(pixels // window**2, 4), 64)
    light = (0 if known_window else LIGHT_STEPS_FROM_RANDOM) if settings.light_steps is None else settings.light_steps
    light *= settings.detail_path
    fewest = FEWEST_STEPS * (3 if light else 1)
    steps = min(max(math.ceil(area / (batch_size * window**2)), fewest), settings.most_steps_per_epoch)
    epochs = epochs or EPOCHS
    return Plan(
        window=window,
        concat_dates=min(settings.concat_dates, max(longest, 1)) if pooling == "concat" else None,
        batch_size=batch_size,
        steps_per_epoch=steps,
        freeze_encoder=settings.freeze_encoder,
        light_steps=light,
        validation_pixels=max(min(area, steps * batch_size * window**2) // (2 + 2 * light), VALIDATED_PIXELS),
        folds=settings.folds or 1,
        epochs=epochs,
        patience=settings.patience or max(10, epochs // 3),
        tolerance=0 if settings.patience else TOLERANCE,
        learning_rate=settings.learning_rate or 6e-4,
        encoder_learning_rate=settings.encoder_learning_rate or settings.learning_rate or 1e-4,
        detail_learning_rate=8 * (settings.learning_rate or 6e-4),
        jitter=settings.jitter,
        # With few labels, terrain tells places apart and little else.
        static_jitter=10 * settings.jitter * min(FEWEST_PIXELS_PER_BATCH / area, 1) ** 0.5,
        drop_dates=settings.drop_dates * (pooling == "mean" and longest > SHORT_SERIES),
        drop_modalities=settings.drop_modalities,
        shift_days=settings.shift_days,
        dice_weight=settings.dice_weight,
        risk_loss=settings.risk.loss,
        weight_decay=settings.weight_decay,
        tokens_per_patch=per_patch,
        subsampling=settings.subsampling,
        token_share=settings.token_share or (1 if per_patch else min(max(8 / images, 1 / 3), 1)),
        seed=seed,
    )


def quota_of(ground: Ground, tokens_per_patch: int | None) -> dict[str, int] | None:
    """Dated modalities take tokens in turns, that with the most bands first. Each gets one, and none needless ones."""
    if tokens_per_patch is None:
        return None
    dated = sorted(ground.bands.keys() - ground.static, key=lambda name: (-len(ground.bands[name]), name))
    most = {name: max(site.images.get(name, 1) for site in ground.sites) for name in dated}
    turns = [name for turn in range(tokens_per_patch) for name in dated if turn < most[name]][:tokens_per_patch]
    return {name: max(turns.count(name), 1) for name in dated}


def _tokens_per_patch(settings: Settings, pooling: str) -> int | None:
    if pooling == "concat" or settings.fusion == "late" or settings.token_share or settings.tokens_per_patch == "all":
        return None
    return settings.tokens_per_patch or (TOKENS_PER_PATCH if settings.detail_path else None)


def _window(ground: Ground, images: int, area: int, known_window: int | None) -> int:
    """The largest window that fits the scenes and the token budget."""
    # Pretrained weights know their own window. From random ones, many small windows teach more than a few large ones.
    largest = known_window or min(WINDOW_FROM_RANDOM, math.sqrt(area / 32))
    side = sorted(min(site.grid.shape.yx) for site in ground.sites)[len(ground.sites) // 2]
    limit = min(largest, side, PATCH * math.sqrt(TOKENS_PER_WINDOW / images))
    return next((window for window in WINDOWS if window <= limit), WINDOWS[-1])
