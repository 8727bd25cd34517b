"""A table's samples as the pixel model's input, for training and prediction alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from terraflow.data.archive import Archive
from terraflow.data.external_mask import ExternalMask
from terraflow.data.season import Season, years_without_labels
from terraflow.data.tables.samples import Samples
from terraflow.models.config import Modality
from terraflow.models.past import Past, PastReader
from terraflow.models.pixel.config import PixelConfig
from terraflow.models.pixel.series import PixelSeries


def series_of_samples(
    samples: Samples, modalities: Mapping[str, Modality], season: Season, years: np.ndarray
) -> PixelSeries:
    series = PixelSeries(modalities, season, len(samples.frame))
    for rows, owners in samples:
        series.add_rows(rows, samples.table.bands, owners, years)
    return series


def years_of_samples(samples: Samples, config: PixelConfig) -> np.ndarray:
    if config.yearly:
        return np.asarray(samples.frame["year"])
    first, last = (samples.frame[name].to_numpy(np.int64) * samples.observed for name in ("first", "last"))
    return years_without_labels(config.season, first, last, samples.table.path)


def masked_samples(samples: Samples, mask: ExternalMask | None, codes: list[int] | None) -> np.ndarray | None:
    """By the mask that is given, or else by the table's column."""
    if mask is None:
        return samples.masked(codes)
    mask.require_overlap(samples.frame, samples.table.path)
    masked = np.zeros(len(samples.frame), bool)
    for year, rows in _by_year(samples).items():
        masked[rows] = mask.read(samples.frame.iloc[rows], year)
    return masked


def past_of_samples(samples: Samples, reader: PastReader, archives: Sequence[Archive]) -> Past:
    past = Past.blank(len(samples.frame), reader.depth)
    for year, rows in _by_year(samples).items():
        if year and archives:
            past[rows] = reader.read(archives, samples.frame.iloc[rows], year)
    return past


def _by_year(samples: Samples) -> dict[int | None, np.ndarray]:
    if "year" not in samples.keys:
        return {None: np.arange(len(samples.frame))}
    return {int(year): rows for year, rows in samples.frame.groupby("year").indices.items()}
