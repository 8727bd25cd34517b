"""One modality of a scene: its files by acquisition, and how they become observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.bands import how_to_name
from terraflow.data.clouds import CloudMask
from terraflow.data.grid import pixel_size
from terraflow.data.observations import DAY_ZERO, Observations
from terraflow.data.raster import Raster
from terraflow.data.sensors import SENSORS, Kind
from terraflow.data.units import Conversion
from terraflow.errors import UserError, listing


@dataclass(frozen=True)
class Source:
    raster: Raster
    bands: dict[str, int]
    conversion: Conversion


@dataclass(frozen=True)
class Acquisition:
    time: datetime | None
    sources: tuple[Source, ...]  # one file, or a file per band
    masks: tuple[CloudMask, ...]

    @property
    def bands(self) -> list[str]:
        return [band for source in self.sources for band in source.bands]

    def read(self, grid: GeoBox, bands: Sequence[str], codes: bool) -> np.ndarray:
        planes = {}
        for source in self.sources:
            if wanted := {band: index for band, index in source.bands.items() if band in bands}:
                values = source.raster.read(grid, list(wanted.values()), codes=codes, gaps=source.conversion.gaps)
                for plane, (band, index) in zip(values, wanted.items(), strict=True):
                    planes[band] = source.conversion.apply(plane, index)
        return np.stack([planes[band] for band in bands])


@dataclass(frozen=True)
class Layer:
    name: str
    kind: Kind
    acquisitions: tuple[Acquisition, ...]  # in time order

    @property
    def static(self) -> bool:
        return self.acquisitions[0].time is None

    @cached_property
    def dates(self) -> list[date]:
        return sorted({acquisition.time.date() for acquisition in self.acquisitions if acquisition.time})

    @property
    def images(self) -> int:
        return len(self.dates) or 1

    @property
    def sources(self) -> list[Source]:
        return [source for acquisition in self.acquisitions for source in acquisition.sources]

    @cached_property
    def bands(self) -> tuple[str, ...]:
        """Every band of any acquisition, in an order that does not depend on the files'."""
        found = {band for acquisition in self.acquisitions for band in acquisition.bands}
        return in_band_order(self.name, found)

    @cached_property
    def pixel_size(self) -> float:
        return min(pixel_size(source.raster.grid) for source in self.sources)

    @property
    def remarks(self) -> list[str]:
        return sorted({source.conversion.remark for source in self.sources if source.conversion.remark})

    def require(self, bands: tuple[str, ...]) -> None:
        for acquisition in self.acquisitions:
            if missing := [band for band in bands if band not in acquisition.bands]:
                raise UserError(
                    f"{acquisition.sources[0].raster.path} lacks {listing(missing)}: it has "
                    f"{listing(acquisition.bands)}, and the model needs {listing(bands)}.\n"
                    f"Export it again with those bands. Are they only named otherwise? {how_to_name(self.name, bands)}"
                )

    def read(self, grid: GeoBox, bands: tuple[str, ...], hidden: dict[int, np.ndarray]) -> Observations:
        """Acquisitions of one day merge, the first clear pixel winning. `hidden` keeps masks for other layers."""
        values = np.full((self.images, len(bands), *grid.shape.yx), np.nan, np.float32)
        valid = np.zeros((self.images, *grid.shape.yx), bool)
        for acquisition in self.acquisitions:
            step = self.dates.index(acquisition.time.date()) if acquisition.time else 0
            wanted = ~valid[step]
            for mask in acquisition.masks:
                if id(mask) not in hidden:
                    hidden[id(mask)] = mask.read(grid)
                wanted &= ~hidden[id(mask)]
            if wanted.any():
                image = acquisition.read(grid, bands, codes=self.kind == "classes")
                wanted &= ~np.isnan(image).any(axis=0)
                np.copyto(values[step], image, where=wanted)
                valid[step] |= wanted
        days = None if self.static else np.array([(day - DAY_ZERO).days for day in self.dates])
        return Observations(values, valid, days, bands)


def in_band_order(modality: str, bands: set[str]) -> tuple[str, ...]:
    return tuple(sorted(bands, key=SENSORS[modality].bands.index if modality in SENSORS else str))
