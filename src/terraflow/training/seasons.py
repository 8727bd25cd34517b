"""Cut scenes into the years of their labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from terraflow.data.labels.base import Labels
from terraflow.data.scene import Scene
from terraflow.data.season import Season, dekads, season_around
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.training.job import Job

YearlyLabels = Mapping[int | None, Labels]


def seasons_by_year(
    scenes: Sequence[Scene], labels: Sequence[YearlyLabels], job: Job
) -> tuple[Season, list[dict[int, Scene]]]:
    """Each scene's labelled years and, where they are to be predicted as history, the years before."""
    whole = Season.from_day(job.settings.season_start)
    labelled = {year for own in labels for year in own if year}
    reach = job.settings.history.years if job.makes_history(labelled) else 0
    found, steps, lacking = [], [], set[int]()
    for scene, own in zip(scenes, labels, strict=True):
        years, own_years = whole.years_of(times := dekads(scene.dates)), [year for year in own if year]
        wanted = np.isin(years, [year - back for year in own_years for back in range(reach + 1)])
        found.append(sorted(set(years[wanted].tolist())))
        steps.append(np.stack([times[wanted], years[wanted]]))
        lacking |= set(own_years) - set(found[-1])
    if not any(year in own for own, years in zip(labels, found, strict=True) for year in years):
        raise UserError(
            f"The labels are of {listing(sorted(labelled))}, and the imagery is from {scenes[0].dates[0]} to "
            f"{scenes[0].dates[-1]}. Check the years, the period and `season_start`."
        )
    if lacking := lacking - {year for own in found for year in own}:
        note(f"Left out, for lack of imagery: labels of {listing(sorted(lacking))}")
    times, years = np.concatenate(steps, axis=1)
    season = season_around(times, times, years, scenes[0].path)
    return season, [
        {year: scene.during(*season.period(year)) for year in own} for scene, own in zip(scenes, found, strict=True)
    ]
