"""Answer for a table's samples, year after year."""

from pathlib import Path

import numpy as np
import pandas as pd

from terraflow.data.archive import Archive
from terraflow.data.season import first_day
from terraflow.data.tables.answers import TableArchive, positions_in, read_written, write_answers
from terraflow.data.tables.samples import Samples
from terraflow.errors import UserError, listing
from terraflow.mapping.job import YearlyJob
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.models.past import Chain
from terraflow.models.pixel.tabular import masked_samples, past_of_samples, series_of_samples, years_of_samples
from terraflow.models.suitability import check_table
from terraflow.progress import note, progress_bar

SAMPLES_AT_ONCE = 2**16


def answer_table(job: YearlyJob, samples: Samples, out: Path, probabilities: bool) -> None:
    assert isinstance(job.engine, PixelEngine)
    engine, config, frame = job.engine, job.engine.config, samples.frame
    years = years_of_samples(samples, config)
    cautions = check_table(samples.table, config)
    series = series_of_samples(samples, config.modalities, config.season, years)
    if not (seen := series.observed()).any():
        start, end = config.season.period(2000)
        raise UserError(f"{samples.table.path} has nothing in the model's season, from {start:%d %B} to {end:%d %B}.")
    masked = masked_samples(samples, job.mask, job.mask_codes)
    masked = np.zeros_like(seen) if masked is None else masked
    archives = [job.history] if isinstance(job.history, Archive) and job.history.path.resolve() != out.resolve() else []
    given = past_of_samples(samples, job.reader, archives)
    if archives and not given.tokens.any():
        raise UserError(
            f"{archives[0].path} has no earlier year of any sample. Check its ids and years, or use --history none."
        )
    if (earlier := _other_years(out, samples, bool(config.classes))) is not None:
        use = ", and are history" * job.reads_history
        note(f"The rows of {listing(np.unique(earlier['year']), 20)} in {out} stay{use}.")
        if job.reads_history:
            given = past_of_samples(samples, job.reader, [*archives, TableArchive(earlier, is_ours=True)])
    chain, classes = Chain(samples.places, years, given), engine.classes
    _report(job, samples, years, seen | masked, cautions)

    result = engine.blank(masked)
    chain.record_masked(masked & job.reads_history)
    with progress_bar() as bar:
        for year in bar.track(np.unique(years), description="Predicting"):
            chosen = np.flatnonzero((years == year) & seen & ~masked)
            for part in np.array_split(chosen, 1 + len(chosen) // SAMPLES_AT_ONCE):
                result[:, part] = engine(series, chain, part)
                if job.reads_history:
                    chain.record(part, *classes.decide(result[:, part]))

    table, known = frame[samples.keys].copy(), ~np.isnan(result[0])
    if classes.codes:
        positions, confidence = classes.decide(result)
        names = pd.Series(classes.names, dtype="string") if classes.legend else pd.Series(classes.codes, dtype="Int64")
        table["prediction"] = names.take(positions).reset_index(drop=True).where(known)
        table["confidence"] = pd.array(confidence, "Int64")
        if probabilities:
            table = table.assign(
                **{f"probability.{name}": row for name, row in zip(classes.names, result, strict=True)}
            )
    else:
        table["prediction"] = result[0]
    write_answers(table if earlier is None else _joined(earlier, table), out)


def _report(job: YearlyJob, samples: Samples, years: np.ndarray, answered: np.ndarray, cautions: list[str]) -> None:
    for year in np.unique(years[samples.observed]).tolist():
        own = samples.frame[samples.observed & (years == year)]
        first, last = first_day(own["first"].min()), first_day(own["last"].max() + 1)
        days = [day for day in samples.table.dates if first <= day < last]
        cautions += [f"{year}: {reason}" for reason in job.seasons(days, [year]).get(year, ())]
    if cautions:
        note(f"Expect less of {samples.table.path}. {' '.join(cautions)}")
    if not answered.all():
        which = listing(samples.frame["id"][~answered].unique(), 5)
        note(f"{(~answered).sum():,} samples have no clear observation in their season, and get no answer: {which}")


def _other_years(out: Path, samples: Samples, has_classes: bool) -> pd.DataFrame | None:
    """The rows of an earlier run for these places, of the years that this one does not answer. They stay."""
    if "year" not in samples.keys or not out.is_file() or not out.stat().st_size:
        return None
    written = read_written(out, has_classes)
    if "year" not in written or (positions_in(written[["id"]].drop_duplicates(), samples.frame, ["id"]) < 0).all():
        return None
    written = written[~written["year"].isin(samples.frame["year"].unique())].astype({"year": np.int64})
    return None if written.empty else written


def _joined(earlier: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    texts = {name: "string" for name in ("id", "prediction") if earlier[name].dtype.kind != table[name].dtype.kind}
    both = pd.concat([earlier.astype(texts), table.astype(texts)]).sort_values(["id", "year"], ignore_index=True)
    both = both[list(dict.fromkeys([*table.columns, *earlier.columns]))]
    return (
        both.assign(confidence=both["confidence"].astype("Float64").round().astype("Int64"))
        if "confidence" in both
        else both
    )
