"""`config.json` of a pixel model."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from terraflow.data.season import Season
from terraflow.models.config import Trained
from terraflow.models.pixel.indices import indices_of
from terraflow.nn.pixel import PixelEnsemble, PixelNetwork
from terraflow.nn.sizes import PIXEL_SIZES
from terraflow.schema import Strict
from terraflow.settings import MaskSettings


class Calibration(Strict):
    """Classes: probabilities are softmax(blend . paths) x prior, and the map takes the largest times `favour`.

    Values: mean + spread x blend . paths.
    """

    blend: tuple[float, float] = (0.5, 0.5)
    prior: tuple[PositiveFloat, ...] = ()
    favour: tuple[PositiveFloat, ...] = ()
    mean: float = 0
    spread: PositiveFloat = 1


class PixelConfig(Trained):
    model: Literal["pixel"] = "pixel"
    task: Literal["classify", "regress"]
    size: Literal["small", "medium", "paper"]
    members: PositiveInt
    pixel_size: PositiveFloat | None  # None if it learned from a table
    season: Season
    mask: MaskSettings | None = None
    calibration: Calibration = Field(default_factory=Calibration)

    @property
    def dated(self) -> list[str]:
        return [name for name, modality in self.modalities.items() if not modality.static]


def build_ensemble(config: PixelConfig) -> PixelEnsemble:
    bands = [len(config.bands[name]) + len(indices_of(name, config.bands[name])) for name in config.dated]
    static = sum(len(modality.bands) for modality in config.modalities.values() if modality.static)

    def member() -> PixelNetwork:
        history = config.history.encoder() if config.history else None
        outputs = len(config.classes) or 1
        return PixelNetwork(PIXEL_SIZES[config.size], bands, static, config.season.steps, outputs, history)

    return PixelEnsemble(member, config.members)
