"""`config.json`: all that prediction needs beside the weights."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from terraflow.data.colours import Colours
from terraflow.schema import Strict
from terraflow.settings import SizeName, WindowSide

FORMAT_VERSION = 3


class Familiar(Strict):
    """What the training data was like: each band's 1st, 50th and 99th percentile, and the months with clear images."""

    low: tuple[float, ...]
    middle: tuple[float, ...]
    high: tuple[float, ...]
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...]


class Modality(Strict):
    bands: tuple[str, ...]
    unit: str | None
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    static: bool
    familiar: Familiar | None = None  # format 1 has none

    @property
    def statistics(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.bands, zip(self.mean, self.std, strict=True), strict=True))

    @model_validator(mode="after")
    def _one_statistic_per_band(self) -> Self:
        if not len(self.bands) == len(self.mean) == len(self.std):
            raise ValueError("bands, mean and std differ in length")
        return self


class Stored(Strict):
    """What every kind of model keeps."""

    format_version: Literal[1, 2, 3] = 3
    modalities: Annotated[dict[str, Modality], Field(min_length=1)]

    @property
    def bands(self) -> dict[str, tuple[str, ...]]:
        return {name: modality.bands for name, modality in self.modalities.items()}


class Trained(Stored):
    """A model that makes maps."""

    classes: tuple[int, ...]
    legend: dict[int, str] = Field(default={})  # of text classes
    colours: Colours


class ModelConfig(Trained):
    task: Literal["classify"] = "classify"
    size: SizeName
    fusion: Literal["early", "late"]
    concat_dates: PositiveInt | None  # None pools by the mean
    window: WindowSide
    pixel_size: PositiveFloat  # metres on the ground
    classes: Annotated[tuple[int, ...], Field(min_length=2)]
