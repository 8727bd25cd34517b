"""What users state about their data, where names and metadata cannot. docs/ explains each key."""

from datetime import date
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat

from terraflow.schema import Strict

SCENE_FILE = "scene.yaml"

Kind = Literal["optical", "radar", "weather", "terrain", "classes"]


class Stated(Strict):
    """About one modality."""

    files: str | None = None
    bands: Annotated[list[str], Field(min_length=1)] | dict[str, str] | None = None
    dates: Annotated[list[date], Field(min_length=1)] | str | None = None
    order: Literal["date", "band"] | None = None
    kind: Kind | None = None
    nodata: float | None = None
    valid: tuple[float, float] | None = None
    scale: PositiveFloat | None = None
    offset: float | None = None
    backscatter: Literal["dB", "power", "amplitude"] | None = None
    cloudy: list[int] | None = None
    ignore: bool = False


class Search(Strict):
    """A catalogue, an area and a period."""

    catalogue: str
    area: tuple[float, float, float, float] | str
    start: date | None = None
    end: date | None = None
    modalities: Annotated[list[str], Field(min_length=1)] | dict[str, str] = Field(default=["S2L2A"])
    url: str | None = None
    max_cloud_cover: Annotated[float, Field(ge=0, le=100)] = 100
    timeout: PositiveFloat = 60
    retries: NonNegativeInt = 4


class Description(Strict):
    """The content of `scene.yaml`. Every key but these three names a modality."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Stated | None] = Field(init=False)

    stac: Search | None = None
    by_chip: bool | None = None
    event_date: date | None = None


class TableLayout(Strict):
    columns: dict[str, str] = Field(default={})
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None


class LabelLayout(Strict):
    layer: str | None = None
    crs: str | None = None
    unlabelled: list[str] = Field(default=[])
