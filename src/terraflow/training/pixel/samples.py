"""What the pixel model learns from, whether it came from a table or from scenes."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from terraflow.errors import UserError
from terraflow.models.config import Modality
from terraflow.models.deciding import Classes
from terraflow.models.describing import describe_modality
from terraflow.models.past import Past, PastReader
from terraflow.models.pixel.series import PixelSeries


@dataclass
class TrainingSamples:
    series: PixelSeries
    classes: Classes
    targets: np.ndarray  # class codes or values; NaN where there is no label
    places: np.ndarray  # a number for each place, the same in every year
    years: np.ndarray
    yearly: bool
    parcels: np.ndarray  # a number for each sample; those that share one never sit on both sides of a split
    coordinates: np.ndarray | None  # longitude and latitude
    masked: np.ndarray | None
    reader: PastReader
    given: Past
    pixel_size: float | None = None
    totals: dict[int, int] = field(default_factory=dict)  # each class's labelled pixels, if only some were drawn


def described(name: str, bands: tuple[str, ...], values: np.ndarray, months: Collection[int], static: bool) -> Modality:
    """`values` has a column per band. A few wild ones must not set the scale on which all are stored."""
    if not len(values := values[~np.isnan(values).any(axis=1)]):
        raise UserError(
            f"{name} has no clear value at the labels. Check its nodata value and the cloud masks, "
            f"or leave it out in the config:  data: {{{name}: {{ignore: true}}}}"
        )
    # Sorted, so that sums don't depend on the order of the rows.
    return describe_modality(
        name, bands, np.sort(values.clip(*np.percentile(values, [0.1, 99.9], axis=0)), axis=0), months, static, {}
    )


def classes_among(
    targets: np.ndarray, legend: dict[int, str], regress: bool, where: object
) -> tuple[tuple[int, ...], dict[int, str]]:
    found = np.unique(targets[~np.isnan(targets)])
    if len(found) < 2:
        raise UserError(
            f"{where} has {len(found)} different label{'s' * (len(found) != 1)} where there is imagery, "
            "and a model needs two. Check the labels' column, their years and the period."
        )
    codes = () if regress else tuple(found.astype(np.int64).tolist())
    return codes, {code: legend[code] for code in codes if code in legend}
