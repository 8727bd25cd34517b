"""A colour for each class."""

import colorsys
from collections.abc import Sequence

Colours = dict[int, tuple[int, int, int]]

# Stepping round the hues by this share keeps any number of classes apart.
GOLDEN_STEP = 0.381966


def class_colours(classes: Sequence[int], given: Colours) -> Colours:
    """The labels' own colours if they tell the classes apart, and ours otherwise."""
    if len({given[code] for code in classes if code in given}) == len(classes):
        return {code: given[code] for code in classes}
    colours = {}
    for position, code in enumerate(classes):
        rgb = colorsys.hls_to_rgb((0.13 + position * GOLDEN_STEP) % 1, 0.45 + 0.15 * (position % 2 == 0), 0.6)
        colours[code] = (round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2]))
    return colours
