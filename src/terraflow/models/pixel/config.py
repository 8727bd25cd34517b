"""`config.json` of a pixel model."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from terraflow.data.season import Season
from terraflow.models.config import Trained
from terraflow.models.pixel.indices import indices_of
from terraflow.nn.history import Encoding, HistoryEncoder
from terraflow.nn.pixel import PixelEnsemble, PixelNetwork
from terraflow.nn.sizes import PIXEL_SIZES
from terraflow.schema import Strict
from terraflow.settings import MaskSettings


class History(Strict):
    years: PositiveInt
    classes: tuple[str, ...]  # those of the model, and then any of a published product
    untrained: tuple[int, ...] = ()  # tokens that training never saw, which are read as no data
    renamed: dict[str, str | None] = Field(default={})  # the classes of the history that it was given
    encoding: Encoding
    confidence: bool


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
    yearly: bool
    history: History | None = None
    mask: MaskSettings | None = None
    calibration: Calibration = Field(default_factory=Calibration)

    @property
    def dated(self) -> list[str]:
        return [name for name, modality in self.modalities.items() if not modality.static]

    @property
    def depth(self) -> int:
        """How many years of history it takes. Without any, that is one that says nothing."""
        return self.history.years if self.history else 1


def build_ensemble(config: PixelConfig) -> PixelEnsemble:
    bands = [len(config.bands[name]) + len(indices_of(name, config.bands[name])) for name in config.dated]
    static = sum(len(modality.bands) for modality in config.modalities.values() if modality.static)

    def member() -> PixelNetwork:
        past = config.history
        history = HistoryEncoder(len(past.classes), past.years, past.encoding, past.confidence) if past else None
        outputs = len(config.classes) or 1
        return PixelNetwork(PIXEL_SIZES[config.size], bands, static, config.season.steps, outputs, history)

    return PixelEnsemble(member, config.members)
