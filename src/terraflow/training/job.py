"""What any training run is given, beside its data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from terraflow.data.archive import Archive, MapArchive
from terraflow.data.external_mask import ExternalMask
from terraflow.data.scene import Scene
from terraflow.errors import UserError
from terraflow.models.config import History
from terraflow.models.deciding import Classes
from terraflow.models.past import PastReader
from terraflow.nn.history import FIRST_CLASS, MASKED, NO_DATA
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Settings, SizeName, TaskName


@dataclass(frozen=True)
class Job:
    settings: Settings
    regress: bool
    history: Archive | bool | None  # True for the model's own; None leaves that to the labels
    mask: ExternalMask | None
    seed: int

    def makes_history(self, labelled_years: Collection[object]) -> bool:
        return self.history is True or (self.history is None and len(labelled_years) > 1 and not self.regress)

    def past_reader(self, classes: Classes, years: Sequence[int]) -> PastReader:
        """It reaches as far back as training has something to show."""
        archive = self.history if isinstance(self.history, Archive) else None
        names = dict.fromkeys([*classes.names, *(archive.own_classes if archive else ())])
        depth = min(max(max(years) - min(archive.years if archive else years), 1), self.settings.history.years)
        return PastReader(list(names), self.settings.history.classes, depth, self.mask)

    def given_history(self, scene: Scene) -> list[Archive]:
        if isinstance(self.history, MapArchive):
            return [self.history.around(scene.grid, scene.name)]
        return [self.history] if isinstance(self.history, Archive) else []

    def require_years(self, yearly: bool) -> None:
        if self.history and (self.regress or not yearly):
            raise UserError("History needs classes, and labels with years: a `year` column, or a raster for each year.")

    def go_without_history(self) -> None:
        cause = "No labelled place has a history: there is nothing of it from a year before its label"
        if self.history:
            raise UserError(f"{cause}. Check the ids, the years and the history's area, or use --history none.")
        note(f"{cause}, so the model learns without. For history, a place keeps its id or its scene over the years.")

    def history_of(self, reader: PastReader, seen: set[int]) -> History | None:
        """`seen` are the tokens that the labelled places have."""
        if not seen - {NO_DATA}:
            return None
        settings, unread = self.settings.history, set() if self.settings.mask.in_history else {MASKED}
        return History(
            years=reader.depth,
            classes=tuple(reader.classes),
            untrained=tuple(sorted({*range(MASKED, FIRST_CLASS + len(reader.classes))} - seen | unread)),
            renamed=settings.classes,
            encoding=settings.encoding,
            confidence=settings.confidence,
        )


@dataclass(frozen=True)
class ImageJob(Job):
    task: TaskName
    init: AnyPath | None
    size: SizeName | None
    epochs: int | None

    def makes_history(self, labelled_years: Collection[object]) -> bool:
        return self.settings.detail_path and super().makes_history(labelled_years)
