"""The strict reading of every settings file."""

from os import PathLike
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from terraflow.errors import UserError

T = TypeVar("T")
AnyPath = str | PathLike[str]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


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
