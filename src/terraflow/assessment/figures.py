"""Figures with captions."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from terraflow.data.colours import Colours


def draw_panels(
    path: Path, title: str, panels: Mapping[str, np.ndarray], colours: Colours, names: Mapping[int, str]
) -> None:
    """A panel is red, green and blue planes in 0-1, or one plane of class codes."""
    figure = Figure(figsize=(3.4 * len(panels), 4.3), layout="constrained")
    figure.suptitle(title)
    for axes, (caption, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        if values.ndim == 3:
            image = np.moveaxis(values, 0, -1).clip(0, 1)
        else:
            image = np.full((*values.shape, 3), 0.93)
            for code, colour in colours.items():
                image[values == code] = np.array(colour) / 255
        axes.imshow(image, interpolation="nearest")
        axes.set_title(caption, fontsize=10)
        axes.set_axis_off()
    legend = [Patch(color=f"#{bytes(colours[code]).hex()}", label=name) for code, name in names.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.savefig(path, dpi=100)


def rows_as_png(rows: Sequence[Mapping[str, np.ndarray]]) -> bytes:
    """Captioned images of three planes. Each row has one stretch, and ends at the right edge."""
    columns = max(map(len, rows))
    figure = Figure(figsize=(2.1 * columns, 2.3 * len(rows)), layout="constrained")
    for cells, row in zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True):
        low, high = np.percentile(list(row.values()), [1, 99])
        for axes, (caption, image) in zip(cells[-len(row) :], row.items(), strict=True):
            axes.imshow(np.moveaxis((image - low) / (high - low or 1), 0, -1).clip(0, 1), interpolation="nearest")
            axes.set_title(caption, fontsize=8, parse_math=False)
        for axes in cells:
            axes.set_axis_off()
    figure.savefig(png := BytesIO(), format="png", dpi=100)
    return png.getvalue()
