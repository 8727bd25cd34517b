"""Fields that alternate between two crops, whose imagery tells them apart in summer only."""

import numpy as np
import pandas as pd

from tests.scenes import write

YEARS, MONTHS, CROPS = (2020, 2021, 2022), (4, 5, 7, 8), np.array(["=corn", "soy"])
QUICK = {"pixel": {"folds": 2}}


def crops_in(year, fields):
    return (np.asarray(fields) * 7 // 3 + year) % 2


def greenness(crops, month, random):
    return (0.3 + 0.4 * crops * (month > 6) + random.normal(0, 0.03, np.shape(crops))).astype("float32")


def table(ids=range(60), years=YEARS, seed=0):
    random, ids = np.random.default_rng(seed), np.array(ids)
    rows = [
        {"id": ids, "year": year, "date": f"{year}-{month:02}-15", "label": CROPS[crops_in(year, ids)]}
        | {"NDVI": greenness(crops_in(year, ids), month, random)}
        for year in years
        for month in MONTHS
    ]
    return pd.concat(map(pd.DataFrame, rows), ignore_index=True)


FIELDS = np.arange(64).reshape(8, 8).repeat(2, axis=0).repeat(2, axis=1)


def codes(year):
    return np.array([1130, 1420], "uint16")[crops_in(year, FIELDS)]


def scene(folder, years=YEARS):
    """Also writes `labels/<year>.tif` into it."""
    for year in years:
        random = np.random.default_rng(year)
        for month in MONTHS:
            write(folder / f"NDVI/{year}-{month:02}-15.tif", greenness(crops_in(year, FIELDS), month, random))
        write(folder / f"labels/{year}.tif", codes(year))
    return folder
