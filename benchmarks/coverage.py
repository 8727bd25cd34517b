"""How often the area estimator's 95% intervals hold the truth, in samples of a simulated map."""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from terraflow.assessment.areas import estimate
from terraflow.assessment.strata import Strata, pixel_areas
from terraflow.data.labels.raster import from_file


def coverage(folder, side, size, repeats):
    """Of each class's area and of the overall accuracy. The grid is in degrees, and errors grow towards its north."""
    random, transform = np.random.default_rng(0), Affine(40 / side, 0, 0, 0, -40 / side, 70)
    truth = random.choice(4, (side, side), p=[0.5, 0.3, 0.15, 0.05])
    wrong = random.random(truth.shape) < np.linspace(0.5, 0.1, side)[:, None]
    mapped = np.where(wrong, random.choice(4, truth.shape, p=[0.4, 0.3, 0.2, 0.1]), truth).astype("uint8")
    with rasterio.open(folder / "map.tif", "w", "GTiff", side, side, 1, "EPSG:4326", transform, "uint8") as file:
        file.write(mapped, 1)
    strata = Strata.of([raster := from_file(folder / "map.tif")])
    hectares = pixel_areas(raster.grid) / 1e4
    truths = [*np.bincount(truth.ravel(), hectares.ravel()), np.average(truth == mapped, weights=hectares)]
    hits = []
    for seed in range(repeats):
        pixels = rasterio.transform.rowcol(transform, *strata.draw(size, seed).T)
        counts = np.bincount(4 * mapped[pixels] + truth[pixels], minlength=16).reshape(4, 4)
        result = estimate(counts, np.array(list(strata.hectares.values())))
        intervals = [*(each["hectares"] for each in result["classes"]), result["accuracy"]]
        hits.append(
            [abs(each["estimate"] - true) <= each["margin"] for each, true in zip(intervals, truths, strict=True)]
        )
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("Four areas, and the accuracy:", coverage(Path(scratch), side=300, size=800, repeats=2000))
