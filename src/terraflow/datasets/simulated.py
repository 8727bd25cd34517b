"""A simulated farming scene: cloudy optical imagery at 10 m, radar at 20 m, and labels. None of it is measured data."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from terraflow.datasets.writing import write_simulated

SIDE = 384
TRAINING_COLUMNS = 256
SEASON_START = date(2024, 3, 1)
OPTICAL_DAYS = (20, 65, 100, 145, 190)
RADAR_DAYS = (45, 110, 170)
CLASSES = {1: "wheat", 2: "maize", 3: "grass", 4: "forest", 5: "water"}
COLOURS = {1: (233, 196, 106), 2: (217, 119, 66), 3: (156, 197, 112), 4: (45, 106, 79), 5: (69, 123, 187)}

# For each class: greenness in winter, its rise, the day of the peak, the peak's width in days, and VV in dB when bare.
TRAITS = np.array(
    [
        [0.15, 0.70, 75, 40, -13],
        [0.10, 0.80, 150, 35, -12],
        [0.50, 0.20, 90, 80, -15],
        [0.60, 0.30, 120, 70, -10],
        [0.00, 0.00, 0, 1, -22],
    ]
)
BANDS = ("B02", "B03", "B04", "B08")
SOIL, LEAF, WATER, CLOUD = np.array(
    [[900, 1200, 1500, 2100], [250, 600, 300, 4300], [500, 550, 350, 200], [6000, 6000, 6100, 6400]]
)[..., None, None]


def simulate_farmland(folder: Path, seed: int = 0) -> None:
    """Write `scene/`, `labels-train.tif` for the west and `labels-test.tif` for the east."""
    random = np.random.default_rng(seed)
    fields = _fields(random)
    count = fields.max() + 1
    crops = random.choice(len(CLASSES), count, p=[0.28, 0.28, 0.18, 0.16, 0.1])
    winter, rise, peak, width, backscatter = TRAITS[crops].T
    peak, rise = peak + random.normal(0, 8, count), rise * random.uniform(0.8, 1.1, count)

    def greenness(day: int) -> np.ndarray:
        return np.asarray((winter + rise * np.exp(-(((day - peak) / width) ** 2)))[fields])

    labels = crops[fields] + 1
    for day in OPTICAL_DAYS:
        green = greenness(day)
        reflectance = np.where(labels == 5, WATER, SOIL + green * (LEAF - SOIL))
        haze = gaussian_filter(random.normal(size=fields.shape), 18)
        cloudy = haze > np.quantile(haze, random.uniform(0.55, 0.9))
        reflectance = np.where(cloudy, CLOUD, reflectance) * random.normal(1, 0.05, reflectance.shape)
        name = f"{SEASON_START + timedelta(day)}.tif"
        write_simulated(folder / "scene/S2L2A" / name, reflectance.astype(np.uint16), bands=BANDS)
        write_simulated(folder / "scene/CLM" / name, cloudy[None].astype(np.uint8))
    for day in RADAR_DAYS:
        green = greenness(day)
        decibels = (backscatter[fields] + np.stack([3 * green, 6 * green - 9]))[:, ::2, ::2]
        decibels += 10 * np.log10(random.gamma(8, 1 / 8, decibels.shape))
        name = f"{SEASON_START + timedelta(day)}.tif"
        write_simulated(folder / "scene/S1GRD" / name, decibels.astype(np.float32), metres=20, bands=("VV", "VH"))

    west = np.arange(SIDE) < TRAINING_COLUMNS
    write_simulated(folder / "labels-train.tif", (labels * west)[None].astype(np.uint8), colours=COLOURS)
    write_simulated(folder / "labels-test.tif", (labels * ~west)[None].astype(np.uint8), colours=COLOURS)


def _fields(random: np.random.Generator) -> np.ndarray:
    """A number for each field: slanted strips, each cut into plots."""
    rows, columns = np.indices((SIDE, SIDE))
    strips = np.cumsum(random.integers(22, 46, SIDE)).searchsorted(rows + 0.2 * columns)
    fields = np.zeros_like(strips)
    for strip in np.unique(strips):
        inside = strips == strip
        plots = np.cumsum(random.integers(20, 56, SIDE)).searchsorted((columns + 0.2 * (SIDE - rows))[inside])
        fields[inside] = fields.max() + 1 + plots
    return fields
