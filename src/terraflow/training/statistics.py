"""The mean and spread by which each band is standardised."""

import numpy as np

from terraflow.data.labels import CELL
from terraflow.data.sensors import SENSORS
from terraflow.errors import UserError
from terraflow.models.config import Modality
from terraflow.models.pretrained import Pretrained
from terraflow.progress import progress_bar
from terraflow.training.ground import Ground

CELLS = 512


def describe_modalities(ground: Ground, pretrained: Pretrained | None, seed: int) -> dict[str, Modality]:
    """The pretrained weights' statistics for the bands that they know, and the training split's for the rest."""
    modalities = {}
    for name, bands in ground.bands.items():
        known = pretrained.statistics(name) if pretrained else {}
        if not known.keys() >= set(bands):
            known = dict(zip(bands, _measure(ground, name, seed), strict=True)) | known
        mean, std = zip(*(known[band] for band in bands), strict=True)
        unit = SENSORS[name].unit if name in SENSORS else None
        modalities[name] = Modality(bands=bands, unit=unit, mean=mean, std=std, static=name in ground.static)
    return modalities


def _measure(ground: Ground, modality: str, seed: int) -> list[tuple[float, float]]:
    sites = [site for site in ground.sites if modality in site.scene.layers]
    ends = np.cumsum([0, *(len(site.training_cells) for site in sites)])
    chosen = np.sort(np.random.default_rng(seed).choice(ends[-1], min(CELLS, ends[-1]), replace=False))
    count, total, squares = 0, *np.zeros((2, len(ground.bands[modality])))
    with progress_bar() as bar:
        for cell in bar.track(chosen, description=f"Measuring {modality}"):
            index = ends.searchsorted(cell, side="right") - 1
            top, left = (CELL * sites[index].training_cells[cell - ends[index]]).tolist()
            layer = sites[index].imagery(modality, top, left, CELL)
            values = np.moveaxis(layer.values, 1, -1)[layer.valid].astype(np.float64)
            count, total, squares = count + len(values), total + values.sum(axis=0), squares + (values**2).sum(axis=0)
    if not count:
        raise UserError(
            f"{modality} has no clear pixel at the labels that are used for training. Check its nodata value and the "
            f"cloud masks, or leave it out in scene.yaml:  {modality}: {{ignore: true}}"
        )
    mean = total / count
    std = np.sqrt(np.maximum(squares / count - mean**2, 0))
    # A constant band has nothing to scale.
    std = np.where(std > 1e-6 * np.abs(mean), std, np.maximum(np.abs(mean), 1))
    return list(zip(mean.tolist(), std.tolist(), strict=True))
