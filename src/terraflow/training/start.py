"""What an image model is before its first step: its description and its weights."""

from statistics import median

import numpy as np
import torch

from terraflow.data.colours import class_colours
from terraflow.data.observations import DAY_ZERO
from terraflow.data.season import Season
from terraflow.errors import UserError
from terraflow.models.config import ModelConfig, RiskConfig
from terraflow.models.deciding import disaster_among
from terraflow.models.encoder import find_pretrained
from terraflow.models.folder import build_network
from terraflow.models.pretrained import Pretrained
from terraflow.nn.course import YEAR, Slots
from terraflow.nn.random_start import start_from_cells
from terraflow.nn.segmenter import Segmenter
from terraflow.schema import AnyPath
from terraflow.settings import SizeName
from terraflow.training.ground import Ground
from terraflow.training.job import ImageJob
from terraflow.training.plan import SHORT_SERIES, Plan, quota_of
from terraflow.training.statistics import describe_modalities, describe_target

MOST_SLOTS = 24
# The length of the mean of the series' middles, as directions in the year. This is a spread of about 40 days.
SHARED_SEASON = 0.8


def starting_weights(init: AnyPath | None, size: SizeName | None) -> Pretrained | None:
    if init is None or init == "none":
        return None
    weights = find_pretrained(f"terramind_v1_{size or 'tiny'}" if init == "terramind" else init)
    if size not in (None, weights.size):
        raise UserError(f"{init} holds a {weights.size} model, not a {size} one. Use --model {weights.size}.")
    return weights


def describe(
    ground: Ground, job: ImageJob, plan: Plan, pretrained: Pretrained | None, season: Season | None
) -> ModelConfig:
    settings, labels = job.settings, ground.sites[0].labels
    legend = {code: name for code, name in labels.legend.items() if code in ground.classes}
    risk = None
    if job.task == "risk":
        risk = RiskConfig(disaster=disaster_among(ground.classes, legend, settings.risk.disaster, labels.path))
    known = pretrained if settings.statistics == "pretrained" else None
    return ModelConfig(
        task=job.task,
        size=pretrained.size if pretrained else job.size or "tiny",
        fusion=settings.fusion,
        concat_dates=plan.concat_dates,
        window=plan.window,
        pixel_size=ground.pixel_size,
        modalities=describe_modalities(ground, known, settings.relative_dem, job.seed),
        slots=slots_of(ground, plan) if settings.detail_path else None,
        quota=quota_of(ground, plan.tokens_per_patch),
        season=season,
        yearly=season is not None,
        dates=settings.dates,
        shuffle_dates=settings.shuffle_dates,
        classes=ground.classes,
        legend=legend,
        colours=class_colours(ground.classes, labels.colours),
        target=describe_target(ground, job.seed) if job.task == "regress" else None,
        risk=risk,
    )


def starting_network(description: ModelConfig, pretrained: Pretrained | None, plan: Plan) -> Segmenter:
    torch.manual_seed(plan.seed)
    network = build_network(description)
    if not pretrained or pretrained.from_cells:
        start_from_cells(network)
    if pretrained:
        pretrained.load_into(network.backbone, description.bands)
    if plan.freeze_encoder:
        if not pretrained:
            raise UserError("`freeze_encoder` would freeze random weights. Give --init pretrained ones, or remove it.")
        network.backbone.transformer.requires_grad_(False)
        for name, bands in description.bands.items():
            # An embedding with new bands has yet to learn them.
            network.backbone.embedding(name).requires_grad_(not pretrained.statistics(name).keys() >= set(bands))
    return network


def slots_of(ground: Ground, plan: Plan) -> dict[str, Slots]:
    """Days of the year, where the training dates lie; or the latest images, for short series and scattered events."""
    slots: dict[str, Slots] = {}
    for name in ground.bands:
        layers = [site.scene.layers[name] for site in ground.sites if name in site.scene.layers]
        series = [np.array([(day - DAY_ZERO).days for day in layer.dates]) for layer in layers]
        count = max(layer.images for layer in layers)
        if count <= SHORT_SERIES or plan.concat_dates or not _share_a_season(series):
            slots[name] = min(count, SHORT_SERIES)
        else:
            count = min(count, MOST_SLOTS)
            days = np.quantile(np.concatenate(series) % YEAR, (np.arange(count) + 0.5) / count, method="nearest")
            slots[name] = tuple(np.unique(days).tolist())
    return slots


def _share_a_season(series: list[np.ndarray]) -> bool:
    middles = np.exp(2j * np.pi * np.array([days.mean() for days in series]) / YEAR)
    return bool(abs(middles.mean()) > SHARED_SEASON or median(np.ptp(days) for days in series) > YEAR / 2)
