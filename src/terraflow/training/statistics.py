"""What each band is like in the training split: how it is standardised, and which values the model knows."""

from collections.abc import Sequence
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
from terraflow.training.site import Site

CELLS, CHUNKS = 512, 24
VALUES_PER_CELL = 1024


def describe_modalities(
    ground: Ground, pretrained: Pretrained | None, relative_dem: bool, seed: int
) -> dict[str, Modality]:
    """The pretrained weights' statistics for the bands that they know, and the training split's for the rest."""
    if relative_dem and "DEM" not in ground.bands:
        raise UserError("`relative_dem` is set, and no labelled scene has a DEM. Add DEM.tif, or remove the setting.")
    modalities = {}
    for name, bands in ground.bands.items():
        known = pretrained.statistics(name) if pretrained else {}
        modality = describe_modality(name, bands, *_sample(ground, name, seed), name in ground.static, known)
        modalities[name] = modality.model_copy(update={"relative": relative_dem and name == "DEM"})
    return modalities


def describe_target(ground: Ground, seed: int) -> tuple[float, float]:
    cells = some_corners(ground.sites, np.random.default_rng(seed))
    values = np.concatenate([site.window(top, left, CELL, False)[1].ravel() for site, top, left in cells], dtype=float)
    if np.isnan(values).all() or not (spread := float(np.nanstd(values))):
        raise UserError(
            f"{ground.sites[0].labels.path} has one value at most on clear ground, so there is nothing to learn."
        )
    return float(np.nanmean(values)), spread


def some_corners(sites: Sequence[Site], random: np.random.Generator, most: int = CELLS) -> list[tuple[Site, int, int]]:
    """Of training cells."""
    cells = [_some_cells(site, CHUNKS // len(sites) + 1, random) for site in sites]
    ends = np.cumsum([0, *map(len, cells)])
    chosen = np.sort(random.choice(ends[-1], min(most, ends[-1]), replace=False))
    pairs = zip(chosen, ends.searchsorted(chosen, side="right") - 1, strict=True)
    return [(sites[index], *(CELL * cells[index][cell - ends[index]]).tolist()) for cell, index in pairs]


def _some_cells(site: Site, chunks: int, random: np.random.Generator) -> np.ndarray:
    """All, unless they are read in chunks."""
    if not site.chunk or not len(site.training_cells):
        return site.training_cells
    return np.concatenate([site.cells_around(cell) for cell in random.choice(site.training_cells, chunks)])


def _sample(ground: Ground, modality: str, seed: int) -> tuple[np.ndarray, set[int]]:
    """Clear values by pixel and band, and their months."""
    random = np.random.default_rng(seed)
    cells = some_corners([site for site in ground.sites if modality in site.scene.layers], random)
    parts, days = [], set[int]()
    with progress_bar() as bar:
        for site, top, left in bar.track(cells, description=f"Measuring {modality}"):
            layer = site.imagery(modality, top, left, CELL)
            values = np.moveaxis(layer.values, 1, -1)[layer.valid]
            parts.append(values if len(values) <= VALUES_PER_CELL else random.choice(values, VALUES_PER_CELL, False))
            days.update(() if layer.days is None else layer.days[layer.valid.any(axis=(1, 2))].tolist())
    if not sum(map(len, parts)):
        raise UserError(
            f"{modality} has no clear pixel at the labels that are used for training. Check its nodata value and the "
            f"cloud masks, or leave it out in scene.yaml:  {modality}: {{ignore: true}}"
        )
    return np.concatenate(parts), {(DAY_ZERO + timedelta(day)).month for day in days}
