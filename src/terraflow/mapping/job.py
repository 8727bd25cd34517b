"""What a prediction year after year is given, beside its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from terraflow.data.archive import IN_SEASON, Archive
from terraflow.data.external_mask import ExternalMask
from terraflow.data.season import Season, dekads
from terraflow.errors import UserError
from terraflow.mapping.engine import Engine
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.models.past import PastReader
from terraflow.settings import Settings

# Imagery may begin or end this many steps inside its season, and still be a whole one.
SLACK = 4


@dataclass(frozen=True)
class YearlyJob:
    engine: PixelEngine | Engine
    settings: Settings
    history: Archive | bool | None  # an archive comes before the model's own maps; False is no history at all
    mask: ExternalMask | None
    mask_codes: list[int] | None

    def __post_init__(self) -> None:
        if self.history and not self.engine.config.history:
            raise UserError(
                "The model learned without history, and can't read one. Leave out --history, or train with it."
            )

    @property
    def season(self) -> Season:
        assert self.engine.config.season
        return self.engine.config.season

    @property
    def reads_history(self) -> bool:
        return bool(self.engine.config.history) and self.history is not False

    @property
    def reader(self) -> PastReader:
        config = self.engine.config
        if not config.history:
            return PastReader((), {}, config.depth)
        given = "classes" in self.settings.history.model_fields_set
        renamed = self.settings.history.classes if given else config.history.renamed
        return PastReader(config.history.classes, renamed, config.depth, self.mask)

    def seasons(self, days: Sequence[date], years: Sequence[int]) -> dict[int, list[str]]:
        """Of these years, those to map, each with the reasons to expect less of it."""
        season, found = self.season, {}
        for year in years:
            steps = season.steps_of(dekads(days), year)
            if not (inside := [day for day, step in zip(days, steps, strict=True) if step >= 0]):
                continue
            (start, end), first, last = season.period(year), steps[steps >= 0].min(), steps.max()
            # The tail of a season before the imagery proper is no year to map.
            if 2 * first < season.steps or year == max(years):
                found[year] = [f"Its imagery begins on {inside[0]}, and the season on {start}."] * bool(first > SLACK)
                found[year] += [f"It is {IN_SEASON}: up to {inside[-1]}, of a season to {end}."] * bool(
                    last < season.steps - 1 - SLACK
                )
        return found
