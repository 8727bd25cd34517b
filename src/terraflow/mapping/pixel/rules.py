"""The rules by which the Copernicus Crop Types layer is post-processed, which the crop paper's history replaces."""

from dataclasses import dataclass

import numpy as np
from rasterio.features import sieve
from scipy.ndimage import gaussian_filter

LEAST_CONFIDENCE = 0.25
SMALLEST_PATCH_IN_M2 = 2500


@dataclass(frozen=True)
class Rules:
    """Classes are positions. The two after the last are unclassified annual and permanent crops."""

    no_crop: int
    permanent: np.ndarray  # a flag for each class
    fodder: np.ndarray
    pixel_area: float

    @property
    def smallest_patch(self) -> int:
        return round(SMALLEST_PATCH_IN_M2 / self.pixel_area)

    def apply(self, probabilities: np.ndarray, masked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From year, class, row and column to each year's classes and their probabilities, NaN where unobserved."""
        unobserved = np.isnan(probabilities[:, 0])
        chances = _smoothed(probabilities, ~unobserved & ~masked)
        classes = chances.argmax(axis=1)
        classes[masked | unobserved | self.fodder[classes]] = self.no_crop
        classes, confidence = self._over_the_years(classes, chances)
        unsure = (confidence < LEAST_CONFIDENCE) & (classes != self.no_crop)
        classes[unsure] = len(self.permanent) + self.permanent[classes[unsure]]
        if 1 < self.smallest_patch < classes[0].size:
            pairs = zip(classes.astype(np.int32), ~unobserved, strict=True)
            sieved = np.stack([sieve(year, self.smallest_patch, mask=seen, connectivity=4) for year, seen in pairs])
            changed = (sieved != classes) & (sieved < len(self.permanent))
            confidence, classes = np.where(changed, _chance_of(sieved * changed, chances), confidence), sieved
        return classes, np.where(unobserved, np.nan, np.where(masked & (classes == self.no_crop), 1, confidence))

    def _over_the_years(self, classes: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only where every year is cropland. A first or a last year never triggers a rule."""
        cropland, permanent = (classes != self.no_crop).all(axis=0), self.permanent[classes]
        orchard = cropland & permanent[0] & permanent[-1] & ((~permanent).sum(axis=0) <= 1)
        orchard &= (classes != classes[0]).any(axis=0)
        mean = chances.mean(axis=0)
        likeliest = np.where(self.permanent[:, None, None], mean, -1).argmax(axis=0)
        classes = np.where(orchard, likeliest, classes)
        classes[1:-1][cropland & ~orchard & permanent[1:-1] & ~permanent[:-2] & ~permanent[2:]] = self.no_crop
        return classes, np.where(orchard, _chance_of(likeliest[None], mean[None]), _chance_of(classes, chances))


def _smoothed(probabilities: np.ndarray, cropland: np.ndarray) -> np.ndarray:
    """With a 3 x 3 Gaussian, among the cropland alone."""
    weights = cropland[:, None].astype(np.float32)
    total, weight = (
        gaussian_filter(each, 1, radius=1, axes=(2, 3), mode="constant")
        for each in (np.nan_to_num(probabilities) * weights, weights)
    )
    return np.asarray(total / np.maximum(weight, 1e-6))


def _chance_of(classes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return np.take_along_axis(chances, classes[:, None], axis=1)[:, 0]
