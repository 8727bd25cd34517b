"""A scene: the layers of one area, read window by window."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from terraflow.data.grid import covering, cropped, pixel_size
from terraflow.data.layer import Layer
from terraflow.data.limits import require_within_limit
from terraflow.data.observations import Sample
from terraflow.data.raster import Raster
from terraflow.data.reading import Reading
from terraflow.errors import UserError

if TYPE_CHECKING:
    from terraflow.data.area import Area

Bands = Mapping[str, tuple[str, ...]]

# Pixel sizes this close are one resolution, seen through different projections.
SAME_SIZE = 1.02


@dataclass(frozen=True)
class Scene:
    name: str  # its map's
    path: Path  # what messages call it
    folder: Path | None  # where labels are looked for
    layers: dict[str, Layer]
    left_out: dict[str, str]  # path in the folder: reason
    area: Geometry | None = None  # that the grid is cropped to
    confines: tuple["Area", ...] = ()  # a map covers only what lies in all of these
    crs: CRS | None = None  # if not the commonest of the finest layer
    zone: int | None = None  # if it is one UTM zone's part of a scene

    @property
    def finest_grids(self) -> list[GeoBox]:
        """Of the finest layer. Among equals, of the layer with the most dates."""
        limit = SAME_SIZE * min(layer.pixel_size for layer in self.layers.values())
        candidates = [layer for layer in self.layers.values() if layer.pixel_size <= limit]
        finest = max(candidates, key=lambda layer: len(layer.dates))
        return [source.raster.grid for source in finest.sources if pixel_size(source.raster.grid) <= limit]

    @cached_property
    def grid(self) -> GeoBox:
        grid = cropped(covering(self.finest_grids, self.crs), self.area)
        require_within_limit(max(grid.shape.yx), "pixels a side", self.path)
        return grid

    @property
    def rasters(self) -> list[Raster]:
        parts = (part for layer in self.layers.values() for each in layer.acquisitions for part in each.parts)
        return list(dict.fromkeys(part.raster for part in parts))

    def wanted(self, grid: GeoBox) -> np.ndarray:
        """The pixels that are to be mapped."""
        return np.asarray(
            np.all([np.ones(grid.shape.yx, bool), *(area.inside(grid) for area in self.confines)], axis=0)
        )

    def require(self, bands: Bands, static: Collection[str]) -> None:
        """Refuse layers that do not fit a model with these bands and static modalities."""
        for name, layer in self.layers.items():
            layer.require(bands[name])
            if layer.static != (name in static):
                raise UserError(
                    f"{layer.sources[0].raster.path} has {'no' if layer.static else 'a'} date in its name, unlike "
                    f"the other {name} that the model learns from. Name them alike."
                )

    def during(self, start: date, end: date) -> "Scene":
        """The static layers and the images of a period. Its grid may be smaller than this scene's."""
        layers = {name: layer.during(start, end) for name, layer in self.layers.items()}
        return replace(self, layers={name: layer for name, layer in layers.items() if layer.acquisitions})

    @property
    def dates(self) -> list[date]:
        return sorted({day for layer in self.layers.values() for day in layer.dates})

    def version(self) -> object:
        """Something that changes with any input file, or with how it is read."""
        acquisitions = [each for layer in self.layers.values() for each in layer.acquisitions]
        readings = [
            (
                each.modality,
                each.time,
                [(one.bands, one.conversion) for one in each.sources],
                [one.cloudy for one in each.masks],
            )
            for each in acquisitions
        ]
        return [raster.version() for raster in self.rasters], readings, *(area.version() for area in self.confines)

    def bytes_per_pixel(self, bands: Bands) -> int:
        return sum(layer.images * (4 * len(bands[name]) + 1) for name, layer in self.layers.items())

    def read(self, grid: GeoBox, bands: Bands) -> Sample:
        reading = Reading(grid)
        return {name: layer.read(reading, bands[name]) for name, layer in self.layers.items()}


def folder_name(folder: Path) -> str:
    """The name as the user gave it, even for a link; `.` and `..` are looked up."""
    return folder.name if folder.name not in ("", "..") else folder.resolve().name
