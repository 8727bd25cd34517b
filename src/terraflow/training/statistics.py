"""What each band is like in the training split: how it is standardised, and which values the model knows."""

from datetime import timedelta

import numpy as np

from terraflow.data.labels.index import CELL
from terraflow.data.observations import DAY_ZERO
from terraflow.errors import UserError
from terraflow.models.config import Modality
from terraflow.models.describing import describe_modality
from terraflow.models.pretrained import Pretrained
from terraflow.progress import progress_bar
from terraflow.training.ground import Ground

CELLS = 512
VALUES_PER_CELL = 1024


def describe_modalities(ground: Ground, pretrained: Pretrained | None, seed: int) -> dict[str, Modality]:
    """The pretrained weights' statistics for the bands that they know, and the training split's for the rest."""
    modalities = {}
    for name, bands in ground.bands.items():
        known = pretrained.statistics(name) if pretrained else {}
        modalities[name] = describe_modality(name, bands, *_sample(ground, name, seed), name in ground.static, known)
    return modalities


def _sample(ground: Ground, modality: str, seed: int) -> tuple[np.ndarray, set[int]]:
    """Clear values by pixel and band, and their months."""
    sites = [site for site in ground.sites if modality in site.scene.layers]
    ends = np.cumsum([0, *(len(site.training_cells) for site in sites)])
    random = np.random.default_rng(seed)
    chosen = np.sort(random.choice(ends[-1], min(CELLS, ends[-1]), replace=False))
    parts, days = [], set[int]()
    with progress_bar() as bar:
        for cell in bar.track(chosen, description=f"Measuring {modality}"):
            index = ends.searchsorted(cell, side="right") - 1
            top, left = (CELL * sites[index].training_cells[cell - ends[index]]).tolist()
            layer = sites[index].imagery(modality, top, left, CELL)
            values = np.moveaxis(layer.values, 1, -1)[layer.valid]
            parts.append(values if len(values) <= VALUES_PER_CELL else random.choice(values, VALUES_PER_CELL, False))
            days.update(() if layer.days is None else layer.days[layer.valid.any(axis=(1, 2))].tolist())
    if not sum(map(len, parts)):
        raise UserError(
            f"{modality} has no clear pixel at the labels that are used for training. Check its nodata value and the "
            f"cloud masks, or leave it out in scene.yaml:  {modality}: {{ignore: true}}"
        )
    return np.concatenate(parts), {(DAY_ZERO + timedelta(day)).month for day in days}
