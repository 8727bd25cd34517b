"""Training samples from a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from terraflow.data.archive import Archive
from terraflow.data.colours import class_colours
from terraflow.data.labels.classes import label_values
from terraflow.data.season import YEAR, Season, first_day, opening_of, season_around
from terraflow.data.tables.answers import keys_of, positions_in, read_answers
from terraflow.data.tables.samples import Samples
from terraflow.data.tables.table import Table
from terraflow.errors import UserError
from terraflow.models.deciding import Classes
from terraflow.models.pixel.tabular import masked_samples, past_of_samples, series_of_samples
from terraflow.training.job import Job
from terraflow.training.pixel.samples import TrainingSamples, classes_among, described

LONGEST_YEARLY_SEASON = 54


def samples_from_table(
    table: Table, labels: Path | pd.DataFrame | None, column: str | None, job: Job
) -> TrainingSamples:
    """Without `labels`, they are the table's own column."""
    answers, path = (None, table.path) if labels is None else read_answers(labels, column)
    by_year = answers is not None and "year" in answers
    samples = Samples(table, Season.from_day(job.settings.season_start) if by_year else None)
    frame, yearly = samples.frame, "year" in samples.keys
    if answers is None:
        targets, legend = label_values(frame, "label", job.settings, job.regress, path)
    else:
        values, legend = label_values(answers, "answer", job.settings, job.regress, path)
        targets = np.append(values, np.nan)[positions_in(answers, frame, keys_of(answers))]
    if answers is not None and not by_year and frame["id"][~np.isnan(targets)].duplicated().any():
        raise UserError(f"{table.path} has several years of one id, and {path} has no years. Give it a column `year`.")
    seen = samples.observed
    codes, legend = classes_among(targets[seen], legend, job.regress, path)
    classes = Classes(codes, legend, class_colours(codes, {}))

    first, last = (frame[name].to_numpy(np.int64) for name in ("first", "last"))
    opening = Season.from_day(job.settings.season_start) if job.settings.season_start else opening_of(first[seen])
    years = frame["year"].to_numpy() if yearly else opening.years_of(first)
    season = season_around(first[seen], last[seen], years[seen], table.path)
    if yearly and season.steps > LONGEST_YEARLY_SEASON:
        odd = np.where(seen, np.maximum(YEAR * years - first, last - YEAR * (years + 1)), -YEAR).argmax()
        raise UserError(
            f"{table.path}: the sample {frame['id'][odd]} of {years[odd]} has dates from "
            f"{first_day(first[odd]):%B %Y} to {first_day(last[odd]):%B %Y}, and a year's season is 18 months at most. "
            "Give each row its season's year."
        )
    months = table.glimpse.keys["date"].dt.month.to_numpy()
    modalities = {}
    for name, bands in table.bands.items():
        values, static = table.glimpse.values[name], name in table.static
        own_months = set() if static else set(months[~np.isnan(values[0])].astype(int).tolist())
        modalities[name] = described(name, bands, values.T, own_months, static)

    reader = job.past_reader(classes, np.unique(years[seen]).tolist())
    archives = [job.history] if isinstance(job.history, Archive) else []
    located = {"lon", "lat"} <= set(frame.columns)
    parcels = samples.places
    if "parcel" in frame:
        named = pd.factorize(frame["parcel"], sort=True)[0]
        parcels = np.where(named < 0, named.max() + 1 + samples.places, named)
    return TrainingSamples(
        series=series_of_samples(samples, modalities, season, years),
        classes=classes,
        targets=targets,
        places=samples.places,
        years=years,
        yearly=yearly,
        parcels=parcels,
        coordinates=frame[["lon", "lat"]].to_numpy(float) if located else None,
        masked=masked_samples(samples, job.mask, job.settings.mask.codes),
        reader=reader,
        given=past_of_samples(samples, reader, archives),
    )
