"""Time within a season, in ten-day steps that begin on the 1st, the 11th and the 21st of each month."""

from datetime import date, timedelta
from typing import Annotated

import numpy as np
from pydantic import Field

from terraflow.data.observations import DAY_ZERO
from terraflow.errors import UserError
from terraflow.schema import Strict

YEAR = 36
MOST_STEPS = 10 * YEAR


def dekads(days: object) -> np.ndarray:
    """Steps since the year 0, of dates or of days since DAY_ZERO."""
    days = np.asarray(days)
    days = np.datetime64(DAY_ZERO) + days if days.dtype.kind == "i" else days.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return np.asarray(3 * (months.astype(np.int64) + 12 * 1970) + np.minimum((days - months).astype(np.int64) // 10, 2))


def first_day(dekad: int) -> date:
    return date(dekad // YEAR, dekad % YEAR // 3 + 1, 1 + 10 * (dekad % 3))


class Season(Strict):
    start: int  # steps from 1 January of the season's year; negative if it begins the year before
    steps: Annotated[int, Field(gt=0, le=MOST_STEPS)]

    @classmethod
    def from_day(cls, month_and_day: str | None) -> "Season":
        """Twelve months, named for the year that most of them lie in."""
        start = int(dekads(date.fromisoformat(f"2000-{month_and_day or '01-01'}"))) % YEAR
        return cls(start=start - YEAR * (start >= YEAR // 2), steps=YEAR)

    def steps_of(self, dekad: np.ndarray, year: np.ndarray | int) -> np.ndarray:
        """-1 for what lies outside the year's season."""
        steps = dekad - YEAR * np.asarray(year, np.int64) - self.start
        return np.where((steps >= 0) & (steps < self.steps), steps, -1)

    def period(self, year: int) -> tuple[date, date]:
        first = YEAR * year + self.start
        return first_day(first), first_day(first + self.steps) - timedelta(1)

    def years_of(self, dekad: np.ndarray) -> np.ndarray:
        """The latest season that had begun."""
        return np.asarray((dekad - self.start) // YEAR)

    def best_years(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """For series that carry no year: the season that holds the most of each."""
        candidates = self.years_of(first)[:, None] + np.arange(-(self.steps // YEAR), 3)
        starts = YEAR * candidates + self.start
        shared = np.minimum(last[:, None], starts + self.steps - 1) - np.maximum(first[:, None], starts)
        # Of equals, the one whose start is nearest to the series'.
        merit = 2 * MOST_STEPS * shared - np.abs(starts - first[:, None])
        return np.asarray(candidates[np.arange(len(first)), merit.argmax(axis=1)])


def opening_of(first: np.ndarray) -> Season:
    """Twelve months from where these series begin: after the longest stretch of the year in which none does."""
    starts = np.unique(first % YEAR)
    return Season(start=int(starts[np.diff(starts, prepend=starts[-1] - YEAR).argmax()]), steps=YEAR)


def season_around(first: np.ndarray, last: np.ndarray, years: np.ndarray, where: object) -> Season:
    """From the earliest to the latest step of these series, each counted from its year."""
    start, end = int((first - YEAR * years).min()), int((last - YEAR * years).max())
    if end - start >= MOST_STEPS:
        raise UserError(
            f"A series of {where} is {(end - start) // YEAR} years long, and the pixel model's limit is "
            f"{MOST_STEPS // YEAR}. Give labels with years, or keep a period with --start and --end."
        )
    return Season(start=start, steps=end - start + 1)


def years_without_labels(season: Season, first: np.ndarray, last: np.ndarray, where: object) -> np.ndarray:
    """For a model that knows no years. A series that holds its season more than once is ambiguous."""
    if (last - first >= max(season.steps, YEAR) + max(season.steps, YEAR) // 2).any():
        start, end = season.period(int(season.best_years(first, last)[(last - first).argmax()]))
        raise UserError(
            f"{where} covers more than one of the model's seasons, and this takes one. "
            f"Choose it, such as  --start {start} --end {end}"
        )
    return season.best_years(first, last)
