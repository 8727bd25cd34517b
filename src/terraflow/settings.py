"""The rarer settings (`--config FILE.yaml`)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from terraflow.schema import AnyPath, Strict, read_yaml, validated
from terraflow.stated import Description, LabelLayout, TableLayout

SizeName = Literal["tiny", "small", "base", "large"]
TaskName = Literal["classify", "regress", "risk"]
Masking = Literal["tds", "random", "future", "consistent"]
Memory = Annotated[ByteSize, Field(ge=10**8)]
DEFAULT_MEMORY = 4 * 10**9
Share = Annotated[float, Field(ge=0, lt=1)]
WindowSide = Annotated[int, Field(ge=32, le=1024, multiple_of=32)]


class PixelSettings(Strict):
    size: Literal["small", "medium", "paper"] | None = None
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    ensemble: bool | None = None
    linear_path: bool = True
    focal_gamma: NonNegativeFloat = 1
    balanced_batches: bool = True
    class_weights: Literal["none", "inverse_frequency"] = "none"
    most_samples: PositiveInt = 2_000_000

    @model_validator(mode="after")
    def _compensate_once(self) -> Self:
        if self.balanced_batches and self.class_weights != "none":
            raise ValueError(
                "inverse_frequency weights on balanced batches make up for rare classes twice, and training collapses "
                "onto them. Keep one: remove class_weights, or set balanced_batches to false"
            )
        return self


class HistorySettings(Strict):
    years: Annotated[int, Field(ge=1, le=30)] = 8
    encoding: Literal["embeddings", "series", "scalars"] = "embeddings"
    confidence: bool = True
    loss_weight: NonNegativeFloat = 0.1
    classes: dict[str, str | None] = Field(default={})


class MaskSettings(Strict):
    codes: list[int] | None = None
    into: str | None = None
    in_history: bool = True


class LegacySettings(Strict):
    permanent: list[str]
    fodder: list[str] = Field(default=[])


class RiskSettings(Strict):
    disaster: str | None = None
    loss: Literal["cross_entropy", "mse"] = "cross_entropy"


class PretrainingSettings(Strict):
    """docs/pretraining.md explains each one."""

    model: SizeName | None = None
    masking: Masking = "tds"
    tokens: PositiveInt | None = None
    dates: Annotated[int, Field(ge=1, le=64)] = 4
    inputs_per_date: PositiveInt | None = None
    targets_per_date: PositiveInt | None = None
    alpha: PositiveFloat = 0.5
    pixels_only_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    window: WindowSide | None = None
    views: Annotated[int, Field(ge=1, le=256)] = 8
    batch_size: PositiveInt | None = None
    device_batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.05
    tokenizer_steps: PositiveInt = 1000
    tokenizers: Path | None = None
    token_store: Path | None = None
    devices: PositiveInt = 1
    nodes: PositiveInt = 1
    workers: NonNegativeInt | None = None
    compile: bool = False


class Settings(Strict):
    """None leaves a choice to the amount of data. docs/settings.md explains each one."""

    data: Description = Description()
    table: TableLayout = TableLayout()
    labels: LabelLayout = LabelLayout()
    modalities: Annotated[list[str], Field(min_length=1)] | None = None
    dates: PositiveInt | None = None
    shuffle_dates: bool = False
    relative_dem: bool = False
    statistics: Literal["pretrained", "training"] = "pretrained"
    fusion: Literal["early", "late"] = "early"
    pooling: Literal["mean", "concat"] | None = None
    detail_path: bool = True
    freeze_encoder: bool = False
    light_steps: NonNegativeInt | None = None
    tokens_per_patch: PositiveInt | Literal["all"] | None = None
    concat_dates: PositiveInt = 2
    window: WindowSide | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    learning_rate: PositiveFloat | None = None
    encoder_learning_rate: PositiveFloat | None = None
    jitter: Annotated[float, Field(ge=0, le=1)] = 0.1
    drop_dates: Share = 0.2
    drop_modalities: Share = 0.1
    shift_days: Annotated[float, Field(ge=0, le=180)] = 5
    dice_weight: Annotated[float, Field(ge=0)] = 1.0
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    patience: PositiveInt | None = None
    subsampling: Literal["patch", "image"] = "patch"
    token_share: Annotated[float, Field(gt=0, le=1)] | None = None
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    validation: Annotated[list[Path], Field(min_length=1)] | None = None
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    use_all_labels: bool | None = None
    most_steps_per_epoch: PositiveInt = 500
    trials: PositiveInt | None = None
    memory: Memory | None = None
    gpus: PositiveInt | None = None
    precision: Literal["auto", "float32"] = "auto"
    season_start: Annotated[str, Field(pattern=r"^(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])$")] | None = None
    no_crop: list[str] = Field(default=["no crop", "masked"])
    risk: RiskSettings = RiskSettings()
    pretraining: PretrainingSettings = PretrainingSettings()
    pixel: PixelSettings = PixelSettings()
    history: HistorySettings = HistorySettings()
    mask: MaskSettings = MaskSettings()
    legacy: LegacySettings | None = None

    @model_validator(mode="after")
    def _search_or_state(self) -> Self:
        if self.trials and (self.learning_rate or self.batch_size):
            raise ValueError("`trials` searches for the learning_rate and the batch_size. Remove it, or remove them")
        if self.folds and self.validation:
            raise ValueError("`folds` makes its own splits, and `validation` states one. Remove either")
        if self.tokens_per_patch and self.token_share:
            raise ValueError("`tokens_per_patch` and `token_share` both limit the tokens. Remove either")
        return self


RECIPES = Path(__file__).with_name("recipes")
FOR_PREDICTION = {
    "data",
    "table",
    "labels",
    "precision",
    "history",
    "mask",
    "no_crop",
    "legacy",
    "risk",
    "memory",
    "gpus",
}

Config = AnyPath | Mapping[str, Any] | None


def read_settings(config: Config) -> Settings:
    if config is None or isinstance(config, Mapping):
        return validated(Settings, config or {}, "config")
    recipes = {path.stem: path for path in RECIPES.glob("*.yaml")}
    return read_yaml(Settings, recipes.get(str(config), Path(config)))
