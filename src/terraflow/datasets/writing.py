"""Write the rasters of a dataset, marked with where they are from."""

import json
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from terraflow.data.colours import Colours
from terraflow.data.raster_file import LEGEND_TAG


def write_raster(
    path: Path,
    values: np.ndarray,
    transform: Affine,
    crs: str,
    bands: tuple[str, ...] | None,
    tags: dict[str, str],
    colours: Colours | None = None,
) -> None:
    """With `colours` it is labels, where 0 is none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    with rasterio.open(
        path, "w", driver="GTiff", count=count, height=height, width=width, dtype=values.dtype, crs=crs,
        transform=transform, compress="deflate",
    ) as file:  # fmt: skip
        file.update_tags(**tags)
        if bands:
            file.descriptions = bands
        if colours:
            file.nodata = 0
            file.write_colormap(1, colours)
        file.write(values)


def write_simulated(
    path: Path,
    values: np.ndarray,
    metres: int = 10,
    bands: tuple[str, ...] | None = None,
    colours: Colours | None = None,
    legend: dict[int, str] | None = None,
) -> None:
    tags = {"SOURCE": "simulated by terraflow"} | ({LEGEND_TAG: json.dumps(legend)} if legend else {})
    write_raster(path, values, Affine(metres, 0, 690_000, 0, -metres, 5_370_000), "EPSG:32632", bands, tags, colours)
