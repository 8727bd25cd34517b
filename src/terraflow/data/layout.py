"""The modalities and bands that several scenes have between them."""

from collections.abc import Sequence

from terraflow.data.doubts import scale_doubt
from terraflow.data.scene import Bands, Scene
from terraflow.data.sensors import in_band_order
from terraflow.errors import UserError


def layout_of(scenes: Sequence[Scene]) -> tuple[Bands, set[str]]:
    """Every modality with its bands, and those that are static. A scene may lack a modality but not a band."""
    layers = [layer for scene in scenes for layer in scene.layers.values()]
    bands = {
        name: in_band_order(name, {band for layer in layers if layer.name == name for band in layer.bands})
        for name in sorted({layer.name for layer in layers})
    }
    static = {layer.name for layer in layers if layer.static}
    for scene in scenes:
        scene.require(bands, static)
    for name in bands.keys() - static:
        alike = [layer for layer in layers if layer.name == name]
        looks = {place: look for layer in alike for place, look in layer.named_looks.items()}
        if not all(layer.settled for layer in alike) and (doubt := scale_doubt(name, alike[0].kind, looks)):
            raise UserError(doubt)
    return bands, static
