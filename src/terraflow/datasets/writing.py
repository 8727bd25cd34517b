"""Write simulated rasters, marked as such."""

import json
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from terraflow.data.colours import Colours
from terraflow.data.raster_file import LEGEND_TAG


def write_simulated(
    path: Path,
    values: np.ndarray,
    metres: int = 10,
    bands: tuple[str, ...] | None = None,
    colours: Colours | None = None,
    legend: dict[int, str] | None = None,
) -> None:
    """With `colours` it is labels, where 0 is none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    with rasterio.open(
        path, "w", driver="GTiff", count=count, height=height, width=width, dtype=values.dtype,
        crs="EPSG:32632", transform=Affine(metres, 0, 690_000, 0, -metres, 5_370_000), compress="deflate",
    ) as file:  # fmt: skip
        file.update_tags(SOURCE="simulated by terraflow", **{LEGEND_TAG: json.dumps(legend)} if legend else {})
        if bands:
            file.descriptions = bands
        if colours:
            file.nodata = 0
            file.write_colormap(1, colours)
        file.write(values)
