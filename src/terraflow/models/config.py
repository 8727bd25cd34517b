"""`config.json`: all that prediction needs beside the weights."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from terraflow.data.raster import Colours
from terraflow.settings import SizeName, Strict, WindowSide

FORMAT_VERSION = 1


class Modality(Strict):
    bands: tuple[str, ...]
    unit: str | None
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    static: bool

    @model_validator(mode="after")
    def _one_statistic_per_band(self) -> Self:
        if not len(self.bands) == len(self.mean) == len(self.std):
            raise ValueError("bands, mean and std differ in length")
        return self


class ModelConfig(Strict):
    format_version: Literal[1] = 1
    task: Literal["classify"] = "classify"
    size: SizeName
    fusion: Literal["early", "late"]
    concat_dates: PositiveInt | None  # None pools by the mean
    window: WindowSide
    pixel_size: PositiveFloat  # metres on the ground
    modalities: Annotated[dict[str, Modality], Field(min_length=1)]
    classes: Annotated[tuple[int, ...], Field(min_length=2)]
    colours: Colours

    @property
    def bands(self) -> dict[str, tuple[str, ...]]:
        return {name: modality.bands for name, modality in self.modalities.items()}
