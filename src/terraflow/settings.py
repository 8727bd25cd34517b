"""The rarer settings (`--config FILE.yaml`)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from terraflow.schema import AnyPath, Strict, read_yaml, validated
from terraflow.stated import Description, LabelLayout, TableLayout

SizeName = Literal["tiny", "small", "base", "large"]
WindowSide = Annotated[int, Field(ge=32, le=1024, multiple_of=32)]


class Settings(Strict):
    """None leaves a choice to the amount of data. docs/settings.md explains each one."""

    data: Description = Description()
    table: TableLayout = TableLayout()
    labels: LabelLayout = LabelLayout()
    modalities: Annotated[list[str], Field(min_length=1)] | None = None
    fusion: Literal["early", "late"] = "early"
    pooling: Literal["mean", "concat"] | None = None
    concat_dates: PositiveInt = 2
    window: WindowSide | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    learning_rate: PositiveFloat | None = None
    encoder_learning_rate: PositiveFloat | None = None
    jitter: Annotated[float, Field(ge=0, le=1)] = 0.1
    dice_weight: Annotated[float, Field(ge=0)] = 1.0
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    patience: PositiveInt | None = None
    subsampling: Literal["patch", "image"] = "patch"
    token_share: Annotated[float, Field(gt=0, le=1)] | None = None
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    precision: Literal["auto", "float32"] = "auto"


Config = AnyPath | Mapping[str, Any] | None


def read_settings(config: Config) -> Settings:
    if config is None or isinstance(config, Mapping):
        return validated(Settings, config or {}, "config")
    return read_yaml(Settings, Path(config))
