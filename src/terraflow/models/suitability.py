"""Hold data against what a model learned from. What can't be read is refused, and what is merely far is reported."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from terraflow.data.doubts import WRONG_SCALE, has_free_scale, offset_doubt
from terraflow.data.layer import Layer
from terraflow.data.look import Look, usual_values
from terraflow.data.offset import OFFSET, Evidence, evidence
from terraflow.data.scene import Scene
from terraflow.data.sensors import SENTINEL_2
from terraflow.errors import UserError, listing
from terraflow.models.config import Familiar, Modality, Trained
from terraflow.stated import SCENE_FILE

if TYPE_CHECKING:
    from terraflow.data.tables.table import Table


def check_scene(scene: Scene, config: Trained, whole_season: bool = True) -> list[str]:
    """The reasons to expect a worse map."""
    static = {name for name, modality in config.modalities.items() if modality.static}
    scene.require(config.bands, static)
    missing = [name for name in config.modalities if name not in scene.layers]
    if scene.layers.keys() <= static < config.modalities.keys():
        raise UserError(
            f"{scene.path} has none of the model's imagery: it lacks {listing(missing)}. "
            "Check the files' names and the period; `terraflow inspect` shows what is found."
        )
    cautions = [f"It lacks {listing(missing)}, which the model learned from."] * bool(missing)
    for name, layer in scene.layers.items():
        modality, where = config.modalities[name], f"{layer.sources[0].raster.path} with the other {name}"
        if has_free_scale(name, layer.kind) and not layer.static:
            check_scale(name, layer.looks, modality, where)
        if modality.familiar and not modality.relative:
            _check_offset(layer, modality.bands, modality.familiar, where)
            days = [
                each.time.date()
                for each, look in zip(layer.acquisitions, layer.looks, strict=True)
                if each.time and look.clear
            ]
            cautions += [
                *far_values(name, layer.looks, modality),
                *_other_season(name, days * whole_season, modality.familiar),
            ]
    return cautions


def check_table(table: "Table", config: Trained) -> list[str]:
    """The reasons to expect worse answers."""
    missing = [name for name in config.modalities if name not in table.bands]
    cautions = [f"It lacks {listing(missing)}, which the model learned from."] * bool(missing)
    for name, bands in table.bands.items():
        modality, looks = config.modalities[name], [table.looks[name]]
        if lacking := [band for band in modality.bands if band not in bands]:
            raise UserError(
                f"{table.path} lacks {listing(f'{name}.{band}' for band in lacking)}, which the model needs. "
                "Add the columns, or name them in the config:  table: {columns: ...}"
            )
        if name in table.static and not modality.static and table.looks[name].clear:
            raise UserError(
                f"{name} has no dates in {table.path}, unlike the {name} that the model learned from. Add them."
            )
        if has_free_scale(name, table.kinds[name]):
            check_scale(name, looks, modality, f"{name} in {table.path}")
        cautions += far_values(name, looks, modality)
    return cautions


def check_scale(name: str, looks: Sequence[Look], modality: Modality, where: object) -> None:
    band, mean, std = modality.bands[0], abs(modality.mean[0]), modality.std[0]
    typical = abs(usual_values(looks).get(band, 0))
    largest = max((max(abs(look.top[band]), abs(look.floor[band])) for look in looks if band in look.top), default=0)
    if largest and (typical > WRONG_SCALE * (mean + std) or (mean > std and WRONG_SCALE * largest < mean)):
        raise UserError(
            f"{where} holds values around {typical:.4g}, and the model learned from values around {mean:.4g}.\n"
            f"State the factor between them in {SCENE_FILE}:  {name}: {{scale: ...}}"
        )


def far_values(name: str, looks: Sequence[Look], modality: Modality) -> list[str]:
    usual, familiar = usual_values(looks), modality.familiar
    assert familiar
    far = [
        f"{band} is around {usual[band]:.4g}, against {low:.4g} to {high:.4g}"
        for band, low, high in zip(modality.bands, familiar.low, familiar.high, strict=True)
        if band in usual and not low - (margin := 0.1 * (high - low)) <= usual[band] <= high + margin
    ]
    return [f"Its {name} is far from the training data: {'; '.join(far[:3])}."] if far else []


def _check_offset(layer: Layer, bands: Sequence[str], familiar: Familiar, where: str) -> None:
    """Bare ground has no dark pixels to go by, but the training data can tell."""
    usual = usual_values(layer.looks)
    if layer.name not in SENTINEL_2 or layer.settled or not usual.keys() >= set(bands):
        return
    if any(evidence(look, 0) in (Evidence.ABSENT, Evidence.DARK) for look in layer.looks):
        return
    gaps = np.array([usual[band] for band in bands]) - familiar.middle
    if min(familiar.low) < 0.7 * OFFSET and np.abs(gaps - OFFSET).mean() < 0.5 * np.abs(gaps).mean():
        raise UserError(offset_doubt(layer.name, where, layer.sources[0].conversion))


def _other_season(name: str, days: Sequence[date], familiar: Familiar) -> list[str]:
    months, known = {day.month for day in days}, set(familiar.months)
    if not months or not known or (_share_near(months, known) > 0.5 and _share_near(known, months) > 0.5):
        return []
    return [f"Its {name} is of another season: {_named(months)}, and the model learned from {_named(known)}."]


def _share_near(months: set[int], others: set[int]) -> float:
    return float(np.mean([any((month - other) % 12 in (0, 1, 11) for other in others) for month in months]))


def _named(months: set[int]) -> str:
    return listing(f"{date(2000, month, 1):%b}" for month in sorted(months))
