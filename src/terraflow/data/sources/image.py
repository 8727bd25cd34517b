"""What every source is broken down into."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from terraflow.data.raster import Raster
from terraflow.data.sensors import CLOUD_MASKS
from terraflow.stated import Description


@dataclass(frozen=True)
class Name:
    modality: str
    time: datetime | None
    bands: tuple[str, ...] = ()  # as in `S2L2A_2020-01-01_B04.tif`
    product: str = ""  # the same for all the rasters of one acquisition
    home: tuple[str, ...] = ()  # the folders above the modality, which tell one scene from another
    chip: str = ""  # the rest of the name
    scaling: tuple[float, float] | None = None  # the scale and offset in a product's metadata
    guessed: bool = False  # the modality follows from the bands' names alone
    stray: bool = False  # a variable beside a sensor's bands, which nothing explains
    repeat: int = 0  # how often its time came before in its cube


@dataclass(frozen=True)
class Image:
    """The bands of one raster that show one modality at one time."""

    name: Name
    raster: Raster
    descriptions: dict[int, str | None]  # by index in the raster
    part: str = ""  # which of a cube's variables it is


@dataclass(frozen=True)
class Selection:
    """What a job wants of its data."""

    start: date | None = None
    end: date | None = None
    modalities: Collection[str] | None = None
    labels: Collection[Path] = ()  # each as given, or within the scene
    label_variable: str = ""  # of xarray labels, which may be a part of the data
    description: Description = field(default_factory=Description)  # for what `scene.yaml` does not describe
    before_event: bool = False  # each scene ends on the eve of its event
    dates: int | None = None  # the most of each modality
    shuffle_dates: bool = False

    def in_period(self, time: datetime | None) -> bool:
        return time is None or (self.start or date.min) <= time.date() <= (self.end or date.max)

    def wants(self, modality: str) -> bool:
        return self.modalities is None or modality in (*self.modalities, *CLOUD_MASKS)
