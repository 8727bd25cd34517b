"""Hold a layer's metadata against a glimpse of each of its images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from terraflow.data.doubts import offset_doubt, scale_doubt, value_doubt
from terraflow.data.grid import cropped, part
from terraflow.data.layer import Acquisition, Layer, Source
from terraflow.data.look import Look, look_at
from terraflow.data.offset import OFFSET, corrected, evidence, judge, offset_in
from terraflow.data.raster import GLIMPSE, LARGEST_WHOLE
from terraflow.data.reading import Reading
from terraflow.data.sensors import SENTINEL_2
from terraflow.data.units import checked_conversion
from terraflow.parallel import map_all
from terraflow.stated import Stated


def calibrated(layer: Layer, stated: Stated, area: Geometry | None) -> Layer:
    @cache
    def reading(grid: GeoBox, whole: bool) -> Reading:
        grid = cropped(grid, area)
        top, left = (0 if whole else max(side - LARGEST_WHOLE, 0) // 2 for side in grid.shape.yx)
        seen = grid if whole else part(grid, top, left, LARGEST_WHOLE, LARGEST_WHOLE)
        return Reading(seen.zoom_to((min(seen.height, GLIMPSE), min(seen.width, GLIMPSE))), rough=True)

    results = map_all(lambda each: _checked(each, stated, reading), layer.acquisitions, layer.threads)
    acquisitions, looks = zip(*results, strict=True)
    layer = replace(layer, acquisitions=_with_blanks_filled(layer.acquisitions, acquisitions, looks), looks=looks)
    places = [str(each.sources[0].raster.path) for each in acquisitions]
    if layer.name in SENTINEL_2:
        return _with_offsets_judged(layer, stated, places)
    doubt = value_doubt(layer.name, looks, layer.sources[0].conversion, stated, places[0])
    if stated.scale is None:
        doubt = doubt or scale_doubt(layer.name, layer.kind, layer.named_looks)
    return replace(layer, doubt=doubt, settled=stated.scale is not None)


def _checked(
    acquisition: Acquisition, stated: Stated, reading: Callable[[GeoBox, bool], Reading]
) -> tuple[Acquisition, Look]:
    first = acquisition.sources[0].raster
    only_whole = first.has_overviews or max(first.grid.shape.yx) <= LARGEST_WHOLE
    for whole in (True,) if only_whole else (False, True):
        # An empty middle sends only this date, and not its whole stack, to be looked at all over.
        seen = acquisition if whole == only_whole else acquisition.stacked({})
        glimpse = reading(first.grid, whole)
        parts = [each for group in seen.stored(glimpse, acquisition.bands) for each in group]
        if any(np.isfinite(source.conversion.apply(stored)).any() for source, stored in parts):
            break
    checked, planes = {}, []
    for source, stored in parts:
        raster = source.raster
        conversion = checked_conversion(
            source.conversion, stored, raster.dtype, acquisition.modality, stated, raster.path
        )
        checked[raster, *source.bands] = conversion
        planes.append(glimpse.resampler(raster.grid)(conversion.apply(stored), codes=True))
    values = np.concatenate(planes) if planes else np.zeros((0, *glimpse.grid.shape.yx))
    gaps = np.asarray(np.isnan(values).any(axis=0))
    hidden = gaps | glimpse.hidden(seen.masks)
    # An overview blends the zeros beyond a swath into its edge, where they would pass for dark ground.
    values[:, hidden | _beside(gaps) if first.has_overviews else hidden] = np.nan
    look = look_at(values.reshape(len(values), -1 if planes else 0), [band for each, _ in parts for band in each.bands])
    sources = tuple(
        replace(source, conversion=checked.get((source.raster, *source.bands), source.conversion))
        for source in acquisition.sources
    )
    return replace(acquisition, sources=sources), replace(look, clear=float(np.mean(~hidden)) * bool(planes))


def _with_blanks_filled(
    before: Sequence[Acquisition], after: Sequence[Acquisition], looks: Sequence[Look]
) -> tuple[Acquisition, ...]:
    """An image whose glimpse showed nothing is converted like the others that were declared alike."""
    known = {
        (old.raster.dtype, old.conversion): new.conversion
        for first, second, look in zip(before, after, looks, strict=True)
        for old, new in zip(first.sources, second.sources, strict=True)
        if look.clear
    }

    def filled(source: Source) -> Source:
        return replace(source, conversion=known.get((source.raster.dtype, source.conversion), source.conversion))

    return tuple(
        each if look.clear else replace(each, sources=tuple(map(filled, each.sources)))
        for each, look in zip(after, looks, strict=True)
    )


def _beside(mask: np.ndarray) -> np.ndarray:
    return np.asarray(sliding_window_view(np.pad(mask, 1), (3, 3)).any(axis=(-2, -1)))


def _with_offsets_judged(layer: Layer, stated: Stated, places: list[str]) -> Layer:
    removed = [offset_in(each.sources[0].conversion) for each in layer.acquisitions]
    days = [each.time and each.time.date() for each in layer.acquisitions]
    shown = [evidence(look, OFFSET * declared) for look, declared in zip(layer.looks, removed, strict=True)]
    verdicts = judge(list(zip(days, removed, shown, strict=True)), settled=stated.offset is not None)
    acquisitions, looks, doubt = [], [], None
    for each, look, declared, verdict, place in zip(
        layer.acquisitions, layer.looks, removed, verdicts, places, strict=True
    ):
        if verdict is None:
            doubt, verdict = doubt or offset_doubt(layer.name, place, each.sources[0].conversion), declared
        sources = tuple(replace(source, conversion=corrected(source.conversion, verdict)) for source in each.sources)
        acquisitions.append(replace(each, sources=sources))
        looks.append(look.shifted(OFFSET * (declared - verdict)))
    settled = stated.offset is not None or any(verdicts) or layer.sources[0].raster.remote
    return Layer(layer.name, layer.kind, tuple(acquisitions), tuple(looks), doubt, settled)
