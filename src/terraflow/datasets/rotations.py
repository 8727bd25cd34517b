"""A simulated landscape over nine years: rotations, orchards, a mask and conversions. None of it is measured data."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from terraflow.datasets.simulated import BANDS, CLOUD, LEAF, SOIL
from terraflow.datasets.writing import write_simulated

FIELDS, FIELD_SIDE, METRES = 28, 3, 20
YEARS, LABELLED_YEARS = range(2016, 2025), 5
DAYS = range(70, 300, 20)
NO_CROP = 0
CLASSES = {1: "no crop", 2: "wheat", 3: "barley", 4: "maize", 5: "rapeseed", 6: "orchard", 7: "vineyard"}
COLOURS = {
    1: (190, 190, 180), 2: (233, 196, 106), 3: (188, 143, 60), 4: (217, 119, 66), 5: (245, 235, 80),
    6: (45, 106, 79), 7: (123, 75, 148),
}  # fmt: skip
PERMANENT = ("orchard", "vineyard")

# Greenness in winter, its rise, the day of the peak, and the peak's width. Several classes are much alike.
TRAITS = np.array(
    [
        [0.42, 0.28, 165, 85],
        [0.15, 0.65, 145, 42],
        [0.15, 0.62, 133, 38],
        [0.10, 0.72, 215, 40],
        [0.25, 0.55, 122, 42],
        [0.36, 0.36, 180, 80],
        [0.28, 0.34, 195, 70],
    ]
)
# What follows each class. Moves between the three groups (no crop, annual, permanent) are conversions.
NEXT = np.array(
    [
        [0.97, 0.01, 0.00, 0.01, 0.00, 0.01, 0.00],
        [0.01, 0.05, 0.72, 0.15, 0.04, 0.02, 0.01],
        [0.01, 0.04, 0.04, 0.28, 0.60, 0.02, 0.01],
        [0.01, 0.70, 0.05, 0.20, 0.01, 0.02, 0.01],
        [0.01, 0.90, 0.03, 0.03, 0.00, 0.02, 0.01],
        [0.02, 0.02, 0.00, 0.02, 0.00, 0.94, 0.00],
        [0.02, 0.02, 0.00, 0.02, 0.00, 0.00, 0.94],
    ]
)
GROUPS = np.array([0, 1, 1, 1, 1, 2, 2])


def simulate_rotations(folder: Path, seed: int = 0) -> None:
    """Write `scene/`, and a raster for each year into each of these folders.

    `masks`: most of the ground without a crop. `train`: the west's labels in the first years. `test`: the east's in
    all years. `converted` and `year after`: those of the east's fields in the year of their conversion, and the next.
    """
    random = np.random.default_rng(seed)
    crops = random.choice(len(CLASSES), (FIELDS, FIELDS), p=[0.2, 0.18, 0.14, 0.12, 0.1, 0.14, 0.12])
    west, masked = np.arange(FIELDS) < 0.6 * FIELDS, random.random(crops.shape) < 0.7
    # Soil and management stay with a field, so a model's mistakes repeat there.
    lasting, since = random.normal(size=(4, *crops.shape)), np.full(crops.shape, 9)
    for year in YEARS:
        traits = np.moveaxis(TRAITS[crops], -1, 0)
        traits += np.array([0.04, 0.05, 6, 5])[:, None, None] * (
            0.6 * lasting + 0.8 * random.normal(size=lasting.shape)
        )
        traits[2] += random.normal(0, 4)
        _write_imagery(folder / "scene", year, _pixels(traits), random)
        parts = {"train": west & (year < YEARS[LABELLED_YEARS]), "test": ~west}
        parts |= {"converted": ~west & (since == 0), "year after": ~west & (since == 1)}
        for name, part in parts.items():
            if part.any():
                labels = _pixels((crops + 1) * part)[None].astype(np.uint8)
                write_simulated(folder / name / f"{year}.tif", labels, METRES, colours=COLOURS, legend=CLASSES)
        write_simulated(
            folder / f"masks/{year}.tif", _pixels(masked & (crops == NO_CROP))[None].astype(np.uint8), METRES
        )
        following = (
            (NEXT[crops].cumsum(axis=-1) < random.random((*crops.shape, 1))).sum(axis=-1).clip(max=len(CLASSES) - 1)
        )
        since, crops = np.where(GROUPS[following] == GROUPS[crops], since + 1, 0), following


def _pixels(fields: np.ndarray) -> np.ndarray:
    return fields.repeat(FIELD_SIDE, axis=-2).repeat(FIELD_SIDE, axis=-1)


def _write_imagery(scene: Path, year: int, traits: np.ndarray, random: np.random.Generator) -> None:
    winter, rise, peak, width = traits
    planes, names = [], []
    for day in DAYS:
        green = winter + rise * np.exp(-(((day - peak) / width) ** 2)) + random.normal(0, 0.05, winter.shape)
        haze = gaussian_filter(random.normal(size=winter.shape), 8)
        cloudy = haze > np.quantile(haze, random.uniform(0.3, 1))
        reflectance = np.where(cloudy, CLOUD, SOIL + green.clip(0, 1) * (LEAF - SOIL))
        planes += [*(reflectance * random.normal(1, 0.05, reflectance.shape)), cloudy]
        names += [f"{date(year, 1, 1) + timedelta(day)}_{band}" for band in (*BANDS, "CLM")]
    write_simulated(scene / f"S2L2A/{year}.tif", np.array(planes, np.uint16), METRES, tuple(names))
