"""The settings of a pretraining run, with defaults that follow from the data and the device."""

import math
from dataclasses import dataclass

import numpy as np
from lightning.pytorch.utilities import suggested_max_num_workers

from terraflow.errors import UserError
from terraflow.models.precision import best_device
from terraflow.nn.sizes import PATCH
from terraflow.settings import PretrainingSettings, SizeName
from terraflow.training.pretraining.masking import Masker
from terraflow.training.pretraining.stream import Places

# 4M's budget: 128 of an image's 196 patches, for inputs and again for targets.
BUDGET_SHARE = 128 / 196
PASSES = 10
FEWEST_TOKENS = 2 * 10**5
MOST_TOKENS = {"cpu": 4 * 10**6, "cuda": 5 * 10**9}
TOKENS_PER_PASS = {"cpu": 2**11, "cuda": 2**16}
EPOCHS = 20
MOST_STEPS_PER_EPOCH = 1000
LEARNING_RATES = {"tiny": 6.4e-4, "small": 3.2e-4, "base": 1.6e-4, "large": 1e-4}


@dataclass(frozen=True)
class Plan:
    """An epoch is the stretch from one checkpoint to the next."""

    epochs: int
    steps_per_epoch: int
    processes: int
    accumulation: int
    device_batch_size: int
    learning_rate: float
    weight_decay: float
    views: int
    seed: int


def budget(stated: int | None, window: int) -> int:
    return stated or round(BUDGET_SHARE * (window // PATCH) ** 2)


def make_plan(settings: PretrainingSettings, size: SizeName, masker: Masker, places: Places, seed: int) -> Plan:
    device, processes = best_device().type, settings.devices * settings.nodes
    dates = np.concatenate([places.shards[unit[0, 0]].column("dates")[unit[:, 1]] for unit in places.units])
    per_sample = (masker.inputs_per_date + masker.targets_per_date) * float(dates.clip(1, settings.dates).mean())
    # A long series holds many samples.
    per_pass = per_sample * float((dates / settings.dates).clip(min=1).sum())
    tokens = settings.tokens or min(max(PASSES * per_pass, FEWEST_TOKENS), MOST_TOKENS[device])

    fitting = settings.device_batch_size or max(round(TOKENS_PER_PASS[device] / per_sample), 2)
    share, rest = divmod(settings.batch_size or fitting * processes, processes)
    if rest:
        raise UserError(f"A batch_size of {settings.batch_size} can't be shared by {processes} processes. Change it.")
    device_batch_size = max(size for size in range(1, fitting + 1) if share % size == 0)
    steps = max(round(tokens / (share * processes * per_sample)), 1)
    epochs = min(max(EPOCHS, math.ceil(steps / MOST_STEPS_PER_EPOCH)), max(steps // 10, 1))
    return Plan(
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        processes=processes,
        accumulation=share // device_batch_size,
        device_batch_size=device_batch_size,
        learning_rate=settings.learning_rate or LEARNING_RATES[size],
        weight_decay=settings.weight_decay,
        views=settings.views,
        seed=seed,
    )


def workers_for(settings: PretrainingSettings) -> int:
    """On a CPU the network needs every core. A GPU needs feeding."""
    if settings.workers is not None:
        return settings.workers
    return min(suggested_max_num_workers(settings.devices), 16) if best_device().type == "cuda" else 0
