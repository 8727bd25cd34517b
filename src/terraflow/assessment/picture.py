"""A report's pictures. They hold no text: captions and legends are the page's."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from terraflow.data.colours import Colours
from terraflow.data.observations import DAY_ZERO, Sample
from terraflow.data.sensors import kind_of

BLANK, RIGHT, WRONG = (238, 238, 238), (255, 255, 255), (200, 30, 45)
LOW_TO_HIGH = ((45, 20, 90), (35, 145, 140), (250, 230, 40))
UNDER_TO_OVER = ((35, 90, 180), RIGHT, WRONG)
# Training, and then each fold.
SIDES = ((165, 175, 190), (230, 110, 20), (30, 120, 200), (40, 160, 90), (150, 70, 180), (220, 190, 30), (120, 70, 40))
CANVAS, MOST_DOTS = 480, 100_000


@dataclass(frozen=True)
class Painter:
    task: str
    colours: Colours
    target: tuple[float, float] | None = None  # the values' mean and standard deviation

    @property
    def limits(self) -> tuple[float, float]:
        mean, std = self.target or (0.5, 0.25)
        return mean - 2 * std, mean + 2 * std

    def panels(self, truth: np.ndarray, mapped: np.ndarray) -> dict[str, np.ndarray]:
        """Colours, on a last axis. Both are NaN where they have nothing."""
        errors, (low, high) = mapped - truth, self.limits
        if self.task == "classify":
            wrong = np.where(np.isnan(errors), np.nan, errors != 0)
            return {
                "labels": self._classes(truth),
                "map": self._classes(mapped),
                "errors": ramp(wrong, 0, 1, (RIGHT, WRONG)),
            }
        reach = 1 if self.task == "risk" else (high - low) / 2
        values = {"labels": ramp(truth, low, high), "map": ramp(mapped, low, high)}
        return values | {"errors": ramp(errors, -reach, reach, UNDER_TO_OVER)}

    def _classes(self, codes: np.ndarray) -> np.ndarray:
        found, positions = np.unique(codes, return_inverse=True)
        return np.array([self.colours.get(code, BLANK) for code in found.tolist()], np.uint8)[positions]


def ramp(values: np.ndarray, low: float, high: float, colours: tuple[tuple[int, ...], ...] = LOW_TO_HIGH) -> np.ndarray:
    planes = [np.interp(values, np.linspace(low, high, len(colours)), plane) for plane in zip(*colours, strict=True)]
    return np.where(np.isnan(values)[..., None], BLANK, np.stack(planes, axis=-1)).astype(np.uint8)


def quick_look(sample: Sample) -> tuple[str, np.ndarray]:
    """A caption, and the latest of the clearest images of the optical modality with the most bands."""
    merits = {
        name: (layer.valid.any(), layer.days is not None, kind_of(name) not in ("radar", "weather"), len(layer.bands))
        for name, layer in sample.items()
    }
    layer = sample[name := max(merits, key=merits.__getitem__)]
    step = len(layer.valid) - 1 - int(layer.valid.mean(axis=(1, 2)).round(1)[::-1].argmax())
    visible = [layer.bands.index(band) for band in ("B04", "B03", "B02") if band in layer.bands]
    image = np.moveaxis(layer.values[step, visible if len(visible) == 3 else np.arange(3) % len(layer.bands)], 0, -1)
    low, high = np.percentile(image[valid], [1, 99], axis=0) if (valid := layer.valid[step]).any() else (0, 1)
    scaled = (255 * (image - low) / np.maximum(high - low, 1e-9)).clip(0, 255)
    stretched = np.where(valid[..., None], scaled, BLANK).astype(np.uint8)
    return name if layer.days is None else f"{name}, {np.datetime64(DAY_ZERO) + layer.days[step]}", stretched


def split_picture(places: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return dotted(places, np.array(SIDES, np.uint8)[np.where(sides > 0, 1 + (sides - 1) % (len(SIDES) - 1), 0)])


def dotted(places: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """A square at each longitude and latitude, about as large as the gaps between them. North is up."""
    places, colours = (each[:: 1 + len(each) // MOST_DOTS] for each in (places, colours))
    flat = (places - (places[:, 0].min(), places[:, 1].max())) * (np.cos(np.radians(places[:, 1].mean())), -1)
    flat *= CANVAS / (flat.max() or 1)
    distinct = np.unique(flat, axis=0)
    side = int(np.clip(np.ceil(np.median(KDTree(distinct).query(distinct, [2])[0])), 3, CANVAS // 4))
    columns, rows = flat.astype(int).T
    canvas = np.full((rows.max() + side, columns.max() + side, 3), BLANK, np.uint8)
    for down, right in np.ndindex(side, side):
        canvas[rows + down, columns + right] = colours
    return canvas


def as_png(colours: np.ndarray) -> bytes:
    Image.fromarray(colours).save(png := BytesIO(), "png")
    return png.getvalue()
