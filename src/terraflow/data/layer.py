"""One modality of a scene: its rasters by acquisition, and how they become observations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cached_property

import numpy as np

from terraflow.data.clouds import CloudMask
from terraflow.data.grid import pixel_size
from terraflow.data.look import Look
from terraflow.data.observations import DAY_ZERO, Observations
from terraflow.data.raster import Raster, with_nan
from terraflow.data.reading import Reading
from terraflow.data.sensors import in_band_order
from terraflow.data.units import Conversion, zero_is_a_gap
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.parallel import map_all
from terraflow.stated import SCENE_FILE, Kind

CONNECTIONS = 8


@dataclass(frozen=True)
class Source:
    raster: Raster
    bands: dict[str, int]  # with their indexes in the raster
    conversion: Conversion
    stack: tuple[int, ...] = ()  # if the raster holds other dates: every index that is in use


@dataclass(frozen=True)
class Acquisition:
    modality: str
    time: datetime | None
    sources: tuple[Source, ...]  # one raster, or one per band
    masks: tuple[CloudMask, ...]

    @cached_property
    def bands(self) -> list[str]:
        return [band for source in self.sources for band in source.bands]

    @property
    def parts(self) -> list[Source | CloudMask]:
        return [*self.sources, *self.masks]

    def stacked(self, stacks: Mapping[Raster, tuple[int, ...]]) -> "Acquisition":
        """Each of its rasters is decoded together with these indexes, or else on its own."""
        sources = tuple(replace(source, stack=stacks.get(source.raster, ())) for source in self.sources)
        masks = tuple(replace(mask, stack=stacks.get(mask.raster, ())) for mask in self.masks)
        return replace(self, sources=sources, masks=masks)

    def stored(self, reading: Reading, bands: Sequence[str]) -> list[list[tuple[Source, np.ndarray]]]:
        """For each grid under the window: its sources, cut down to `bands`, with their stored numbers."""
        by_grid = defaultdict(list)
        for source in self.sources:
            wanted = {band: index for band, index in source.bands.items() if band in bands}
            if wanted and reading.resampler(source.raster.grid).window:
                conversion = source.conversion.of([list(source.bands).index(band) for band in wanted])
                values = with_nan(reading.stored(source.raster, list(wanted.values()), source.stack))
                by_grid[source.raster.grid].append((Source(source.raster, wanted, conversion, source.stack), values))
        for group in by_grid.values() if zero_is_a_gap(self.modality) else ():
            if (empty := group[0][1][0] == 0).any():
                empty &= np.all([(values == 0).all(axis=0) for _, values in group], axis=0)
                for _, values in group:
                    np.copyto(values, np.nan, where=empty)
        return list(by_grid.values())

    def read(self, reading: Reading, bands: Sequence[str], codes: bool) -> np.ndarray:
        parts = [
            (list(source.bands), reading.resampler(source.raster.grid)(source.conversion.apply(stored), codes))
            for group in self.stored(reading, bands)
            for source, stored in group
        ]
        if len(parts) == 1 and parts[0][0] == list(bands):
            return parts[0][1]
        image = np.full((len(bands), *reading.grid.shape.yx), np.nan, np.float32)
        for own, values in parts:
            image[[bands.index(band) for band in own]] = values
        return image


@dataclass(frozen=True)
class Layer:
    name: str
    kind: Kind
    acquisitions: tuple[Acquisition, ...]  # in time order
    looks: tuple[Look, ...]  # one for each acquisition
    doubt: str | None = None  # what the user must settle before the values can be used
    settled: bool = False  # its scale or offset, by the user or by a product's metadata

    @property
    def static(self) -> bool:
        return self.acquisitions[0].time is None

    @cached_property
    def by_day(self) -> dict[date | None, list[int]]:
        days = defaultdict(list)
        for position, acquisition in enumerate(self.acquisitions):
            days[acquisition.time.date() if acquisition.time else None].append(position)
        return dict(days)

    @property
    def dates(self) -> list[date]:
        return [day for day in self.by_day if day]

    @property
    def images(self) -> int:
        return len(self.by_day)

    @property
    def threads(self) -> int:
        return CONNECTIONS if self.acquisitions[0].sources[0].raster.remote else 1

    @property
    def sources(self) -> list[Source]:
        return [source for acquisition in self.acquisitions for source in acquisition.sources]

    @cached_property
    def bands(self) -> tuple[str, ...]:
        """Every band of any acquisition, in an order that does not depend on the files'."""
        return in_band_order(self.name, {band for acquisition in self.acquisitions for band in acquisition.bands})

    @cached_property
    def pixel_size(self) -> float:
        return min(pixel_size(source.raster.grid) for source in self.sources)

    @property
    def remarks(self) -> list[str]:
        return sorted({remark for source in self.sources for remark in source.conversion.remarks})

    @property
    def named_looks(self) -> dict[str, Look]:
        pairs = zip(self.acquisitions, self.looks, strict=True)
        return {f"{each.sources[0].raster.path} ({each.time or 'static'})": look for each, look in pairs}

    def during(self, start: date, end: date) -> "Layer":
        return self._on([day for day in self.by_day if not day or start <= day <= end])

    def thinned(self, count: int | None) -> "Layer":
        """So many dates, evenly spread, with the latest among them."""
        if count is None or count >= self.images:
            return self
        return self._on([self.dates[-1 - index] for index in reversed(evenly(self.images, count))])

    def shuffled(self) -> "Layer":
        """The same images and dates, paired at random. A scene is always shuffled alike."""
        if self.static:
            return self
        order = np.random.default_rng(int(fingerprint(self.dates, self.looks[0].median), 16)).permutation(self.images)
        moved = [
            (replace(self.acquisitions[each], time=datetime.combine(day, time.min)), self.looks[each])
            for day, index in zip(self.dates, order, strict=True)
            for each in self.by_day[self.dates[index]]
        ]
        acquisitions, looks = zip(*moved, strict=True)
        return replace(self, acquisitions=acquisitions, looks=looks)

    def _on(self, days: Sequence[date | None]) -> "Layer":
        kept = [each for day in days for each in self.by_day[day]]
        indexes: dict[Raster, set[int]] = defaultdict(set)
        for part in (part for each in kept for part in self.acquisitions[each].parts if part.stack):
            indexes[part.raster].update(part.bands.values() if isinstance(part, Source) else [part.index])
        stacks = {raster: tuple(sorted(found)) for raster, found in indexes.items()}
        acquisitions = tuple(self.acquisitions[each].stacked(stacks) for each in kept)
        return replace(self, acquisitions=acquisitions, looks=tuple(self.looks[each] for each in kept))

    def require(self, bands: tuple[str, ...]) -> None:
        for acquisition in self.acquisitions:
            if missing := [band for band in bands if band not in acquisition.bands]:
                raise UserError(
                    f"{acquisition.sources[0].raster.path} lacks {listing(missing)}: it has "
                    f"{listing(acquisition.bands)}, and the model needs {listing(bands)}.\n"
                    f"Export it again with those bands. Are they only named otherwise? {how_to_name(self.name, bands)}"
                )

    def read(self, reading: Reading, bands: tuple[str, ...]) -> Observations:
        """Acquisitions of one day merge, the first clear pixel winning."""
        values = np.empty((self.images, len(bands), *reading.grid.shape.yx), np.float32)
        valid = np.zeros((self.images, *reading.grid.shape.yx), bool)

        def fill(day: tuple[int, list[int]]) -> None:
            step, positions = day
            for acquisition in (self.acquisitions[position] for position in positions):
                if not any(reading.resampler(source.raster.grid).window for source in acquisition.sources):
                    continue
                if (wanted := ~valid[step] & ~reading.hidden(acquisition.masks)).any():
                    image = acquisition.read(reading, bands, codes=self.kind == "classes")
                    wanted &= ~np.isnan(image.max(axis=0))
                    np.copyto(values[step], image, where=wanted if valid[step].any() else True)
                    valid[step] |= wanted
            if not valid[step].all():
                np.copyto(values[step], np.nan, where=~valid[step])

        map_all(fill, enumerate(self.by_day.values()), self.threads)
        days = None if self.static else np.array([(day - DAY_ZERO).days for day in self.dates])
        return Observations(values, valid, days, bands)


def evenly(total: int, count: int) -> list[int]:
    """Up to `count` positions among `total`, from the first, as GEO-Bench-2 takes them."""
    return sorted({index * total // count for index in range(count)} - {total})


def how_to_name(modality: str, bands: tuple[str, ...]) -> str:
    example = ", ".join(bands[:2]) + ", ..." * (len(bands) > 2)
    return f"Name the file's bands, in its order, in {SCENE_FILE}:  {modality}: {{bands: [{example}]}}"
