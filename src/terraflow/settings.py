"""The rarer settings (`--config FILE.yaml`), and the strict reading of every settings file."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from terraflow.errors import UserError

T = TypeVar("T")
AnyPath = str | PathLike[str]
SizeName = Literal["tiny", "small", "base", "large"]
WindowSide = Annotated[int, Field(ge=32, le=1024, multiple_of=32)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Settings(Strict):
    """None leaves a choice to the amount of data. docs/settings.md explains each one."""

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


def read_yaml(schema: type[T], path: Path) -> T:
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}. Check the path.") from error
    except (YAMLError, ValueError) as error:
        # The library ends with advice for programmers on how to allow repeated keys.
        cause = str(error).partition("\nTo suppress")[0].strip()
        raise UserError(f"{path} is not valid YAML. Correct this and run again:\n{cause}") from error
    return validated(schema, {} if content is None else content, str(path))


def validated(schema: type[T], content: object, source: str) -> T:
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        raise UserError(f"{source}: {faults(error)}. docs/settings.md lists what is allowed.") from error


def faults(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'the top level'}: "
        + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
        for fault in error.errors()[:5]
    )
