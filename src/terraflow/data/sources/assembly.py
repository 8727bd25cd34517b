"""Put images together as layers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from odc.geo.geom import Geometry

from terraflow.data.clouds import CloudMask
from terraflow.data.grid import overlap
from terraflow.data.layer import Acquisition, Layer, Source
from terraflow.data.limits import require_within_limit
from terraflow.data.raster import Raster
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, kind_of, usual_bands
from terraflow.data.sources.bands import name_bands
from terraflow.data.sources.calibration import calibrated
from terraflow.data.sources.image import Image, Name
from terraflow.data.sources.masking import Masks
from terraflow.data.sources.naming import names_labels, wording
from terraflow.data.sources.survey import LABELS
from terraflow.data.units import declared_conversion
from terraflow.errors import UserError
from terraflow.stated import SCENE_FILE, Stated

Named = tuple[Name, Source]


def assemble(
    images: Sequence[Image], described: dict[str, Stated], area: Geometry | None
) -> tuple[dict[str, Layer], dict[str, str]]:
    """The layers, and the bands that are left out."""
    stated, left_out = defaultdict(Stated, described), {}
    bands = [name_bands(image, stated[image.name.modality]) for image in images]
    for image, named in zip(images, bands, strict=True):
        known = usual_bands(image.name.modality)
        for band in [band for band in named if names_labels(band) or (known and band not in (*known, *CLOUD_MASKS))]:
            reason = f"not a band of {image.name.modality}" if known else LABELS
            left_out[f"{image.raster.path.name}, band {band}"] = reason
            del named[band]
    stacks = _stacks(images, bands)

    masks = Masks({image.name.product for image in images if image.name.modality not in CLOUD_MASKS})
    sources: dict[str, list[Named]] = defaultdict(list)
    for image, named in zip(images, bands, strict=True):
        name, stack = image.name, stacks.get(image.raster, ())
        for band in [band for band in named if band in CLOUD_MASKS]:
            index = named.pop(band)
            if name.time and not stated[band].ignore:
                masks.add(name, CloudMask(band, image.raster, index, stack, stated[band].cloudy))
        if named:
            sources[name.modality].append((name, _source(image, named, stack, stated[name.modality])))

    layers = {}
    for modality, named_sources in sorted(sources.items()):
        kind = stated[modality].kind or kind_of(modality)
        acquisitions = _acquisitions(modality, named_sources, None if kind in ("radar", "weather") else masks)
        layer = Layer(modality, kind, acquisitions, ())
        require_within_limit(layer.images, "dates", f"{modality} in {layer.sources[0].raster.path.parent}")
        require_within_limit(len(layer.bands), "bands", f"{modality} in {layer.sources[0].raster.path}")
        layers[modality] = calibrated(layer, stated[modality], area)
    return layers, left_out


def _stacks(images: Sequence[Image], bands: Sequence[dict[str, int]]) -> dict[Raster, tuple[int, ...]]:
    """The indexes in use, of each raster that several images share."""
    shares = defaultdict(list)
    for image, named in zip(images, bands, strict=True):
        shares[image.raster].append(named.values())
    return {raster: tuple(sorted(set().union(*parts))) for raster, parts in shares.items() if len(parts) > 1}


def _source(image: Image, bands: dict[str, int], stack: tuple[int, ...], stated: Stated) -> Source:
    raster, name = image.raster, image.name
    scalings = [name.scaling or (raster.scales[index - 1], raster.offsets[index - 1]) for index in bands.values()]
    conversion = declared_conversion(name.modality, stated, raster.dtype, *zip(*scalings, strict=True))
    if name.guessed:
        remark = "named so by its bands alone; if it is something else, give the file or the variable that name"
        conversion = replace(conversion, remarks=(remark,))
    return Source(raster, bands, conversion, stack)


def _acquisitions(modality: str, files: list[Named], masks: Masks | None) -> tuple[Acquisition, ...]:
    _refuse_twins(modality, files)
    products: dict[datetime | None, dict[str, list[Source]]] = defaultdict(dict)
    for name, source in sorted(files, key=lambda file: (file[0].time or datetime.min, file[0].product)):
        products[name.time].setdefault(name.product, []).append(source)
    names = {(name.time, name.product): name for name, _ in files}
    return tuple(
        Acquisition(
            modality,
            time,
            tuple(sources),
            masks.of(names[time, product], sources[0].raster) if masks else (),
        )
        for time, groups in products.items()
        for product, sources in _joined(groups).items()
    )


def _joined(products: dict[str, list[Source]]) -> dict[str, list[Source]]:
    """Products of one time and place with no band in common are parts of one acquisition."""
    joined: dict[str, list[Source]] = {}
    for product, sources in products.items():
        bands, grid = {band for source in sources for band in source.bands}, sources[0].raster.grid
        for others in joined.values():
            if all(bands.isdisjoint(other.bands) and overlap(grid, other.raster.grid) for other in others):
                others.extend(sources)
                break
        else:
            joined[product] = sources
    return joined


def _refuse_twins(modality: str, files: list[Named]) -> None:
    """Two files alike in time, place and bands are two passes of a known sensor. Otherwise one would hide the other."""
    seen: dict[object, Source] = {}
    for name, source in files:
        twin = seen.setdefault((name.time, source.raster.grid, *source.bands), source)
        # An index is made in many ways: `<date>_mean.tif` and `<date>_count.tif` are no two passes.
        alike = modality != "NDVI" or wording(twin.raster.path) == wording(source.raster.path)
        if twin.raster is not source.raster and not (name.time and modality in SENSORS and alike):
            raise UserError(
                f"{twin.raster.path} and {source.raster.path} are both {modality}, of the same area and "
                f"{'time' if name.time else 'without a date'}.\nPut dates (YYYY-MM-DD) or times (YYYYMMDDThhmmss) in "
                f"their names, or tell the modalities apart by folder or in {SCENE_FILE}:  name: {{files: 'pattern'}}"
            )
