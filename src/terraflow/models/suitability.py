"""Whether a scene is something that a model can read."""

import numpy as np

from terraflow.data.layer import Layer
from terraflow.data.scene import Scene
from terraflow.data.scene_file import SCENE_FILE
from terraflow.errors import UserError, listing
from terraflow.models.config import Modality, ModelConfig
from terraflow.progress import note

FILES_GLIMPSED = 5
# Clouds and seasons change values some ten times; a wrong scale changes them 255 or 10,000 times.
WRONG_SCALE = 50


def check_scene(scene: Scene, config: ModelConfig) -> None:
    static = {name for name, modality in config.modalities.items() if modality.static}
    scene.require(config.bands, static)
    missing = [name for name in config.modalities if name not in scene.layers]
    if scene.layers.keys() <= static < config.modalities.keys():
        raise UserError(
            f"{scene.folder} has none of the model's imagery: it lacks {listing(missing)}. "
            "Check the files' names and the period; `terraflow inspect` shows what is found."
        )
    for name, layer in scene.layers.items():
        # Known units were settled on reading. Weather and terrain rightly differ a lot from place to place.
        if config.modalities[name].unit is None and layer.kind in ("optical", "radar") and not layer.static:
            _check_scale(layer, config.modalities[name])
    if missing:
        note(f"{scene.folder} lacks {listing(missing)}, which the model learned from. Expect a worse map.")


def _check_scale(layer: Layer, modality: Modality) -> None:
    band, mean, std = modality.bands[0], abs(modality.mean[0]), modality.std[0]
    sources = [source for source in layer.sources if band in source.bands]
    glimpses = [
        source.conversion.apply(source.raster.glimpse(source.bands[band], source.conversion.gaps), source.bands[band])
        for source in sources[:: max(1, len(sources) // FILES_GLIMPSED)]
    ]
    sizes = np.abs(np.concatenate(glimpses))
    if not sizes.any():
        return
    if np.median(sizes) > WRONG_SCALE * (mean + std) or (mean > std and WRONG_SCALE * sizes.max() < mean):
        raise UserError(
            f"{sources[0].raster.path} and the other {layer.name} hold values around {np.median(sizes):.4g}, and the "
            f"model learned from values around {mean:.4g}.\n"
            f"State the factor between them in {SCENE_FILE}:  {layer.name}: {{scale: ...}}"
        )
