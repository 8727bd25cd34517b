"""`config.json`: all that prediction needs beside the weights."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from terraflow.data.colours import Colours
from terraflow.data.season import Season
from terraflow.nn.history import Encoding, HistoryEncoder
from terraflow.nn.tokens import Selection
from terraflow.schema import Strict
from terraflow.settings import SizeName, TaskName, WindowSide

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
    relative: bool = False  # each window is standardised by its own values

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


class History(Strict):
    years: PositiveInt
    classes: tuple[str, ...]  # those of the model, and then any of a published product
    untrained: tuple[int, ...] = ()  # tokens that training never saw, which are read as no data
    renamed: dict[str, str | None] = Field(default={})  # the classes of the history that it was given
    encoding: Encoding
    confidence: bool

    def encoder(self) -> HistoryEncoder:
        return HistoryEncoder(len(self.classes), self.years, self.encoding, self.confidence)


class Trained(Stored):
    """A model that makes maps."""

    classes: tuple[int, ...]
    legend: dict[int, str] = Field(default={})  # of text classes
    colours: Colours
    season: Season | None = None
    yearly: bool = False
    history: History | None = None

    @property
    def depth(self) -> int:
        """How many years of history it takes. Without any, that is one that says nothing."""
        return self.history.years if self.history else 1


class RiskConfig(Strict):
    disaster: int
    # Fitted on validation data: a line through the network's logits, and the probability that gave the best F1.
    slope: float = 1
    intercept: float = 0
    threshold: float = 0.5


class Chosen(Strict):
    learning_rate: float
    batch_size: int
    validation_loss: float


class ModelConfig(Trained):
    task: TaskName = "classify"
    size: SizeName
    fusion: Literal["early", "late"]
    concat_dates: PositiveInt | None  # None pools by the mean
    window: WindowSide
    pixel_size: PositiveFloat  # metres on the ground
    slots: dict[str, tuple[float, ...] | PositiveInt] | None = None  # of the detail path, if it has one
    quota: dict[str, PositiveInt] | None = None  # each modality's most tokens at a patch
    bfloat16: bool = True  # unless it harmed this model
    blend: tuple[float, ...] = (1,)  # each path's weight. Their sum is the inverse of the temperature
    dates: PositiveInt | None = None
    shuffle_dates: bool = False
    target: tuple[float, PositiveFloat] | None = None  # the mean and standard deviation of values
    risk: RiskConfig | None = None
    chosen: Chosen | None = None

    @property
    def selection(self) -> Selection:
        return Selection(self.quota)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.task == "classify" else 1

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        parts = (len(self.classes) < 2, self.target is not None, self.risk is not None)
        if parts != (self.task == "regress", self.task == "regress", self.task == "risk"):
            raise ValueError(f"classes, target and risk do not fit the task {self.task}")
        return self
