"""Open folders of GeoTIFFs as scenes."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from terraflow.data.bands import name_bands
from terraflow.data.clouds import CloudMask, masks_for
from terraflow.data.grid import find_places, whereabouts
from terraflow.data.layer import Acquisition, Layer, Source
from terraflow.data.naming import Name, wording
from terraflow.data.raster import Raster, open_raster
from terraflow.data.scene import Scene
from terraflow.data.scene_file import SCENE_FILE, Stated, read_scene_file
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, kind_of
from terraflow.data.survey import UNSURPRISING, Selection, survey
from terraflow.data.units import find_conversion
from terraflow.errors import UserError, listing
from terraflow.progress import note


def open_scene(folder: Path, selection: Selection) -> Scene:
    admitted = read_scene_file(folder)
    found, stated = survey(folder, admitted, selection), defaultdict(Stated, admitted)
    files = [(name, open_raster(path)) for path, name in found.inputs.items()]
    _refuse_strays(files)
    masks: list[CloudMask] = []
    sources: dict[str, list[tuple[Name, Source]]] = defaultdict(list)
    for name, raster in files:
        entry, bands = stated[name.modality], {}
        for band, index in name_bands(raster, name.modality, name.bands, entry).items():
            if band in CLOUD_MASKS and name.time and not stated[band].ignore:
                masks.append(CloudMask(band, name.time, raster, index, stated[band].cloudy))
            elif name.modality in SENSORS and band not in SENSORS[name.modality].bands:
                file = raster.path.relative_to(folder).as_posix()
                found.left_out[f"{file}, band {band}"] = f"not a band of {name.modality}"
            else:
                bands[band] = index
        if bands:
            conversion = find_conversion(raster, min(bands.values()), name.modality, entry)
            sources[name.modality].append((name, Source(raster, bands, conversion)))
    for modality in sources.keys() - SENSORS.keys() - admitted.keys():
        _refuse_mixtures(modality, [source.raster for _, source in sources[modality]])
    layers = {name: _layer(name, sources[name], stated[name], masks) for name in sorted(sources)}
    return Scene(folder, layers, found.left_out)


def open_scenes(folders: Iterable[Path], selection: Selection) -> list[Scene]:
    """Scenes to work on: each has imagery, and the user hears of files that they may have expected to be used."""
    scenes = [open_scene(folder, selection) for folder in folders]
    surprises = defaultdict(list)
    for scene in scenes:
        if not scene.layers:
            wanted = listing(selection.modalities) if selection.modalities else "imagery"
            reasons = listing((f"{path} ({reason})" for path, reason in scene.left_out.items()), 3) or "nothing"
            raise UserError(
                f"{scene.folder} has no {wanted} to use. Left out: {reasons}.\n"
                "A scene holds dated GeoTIFFs such as S2L2A/2023-06-04.tif; `terraflow inspect` shows what is found."
            )
        for path, reason in scene.left_out.items():
            if reason not in UNSURPRISING:
                surprises[reason].append(scene.folder / path)
    for reason, paths in surprises.items():
        note(f"Left out {listing(paths, 2)}: {reason}")
    for remark in sorted(
        {f"{name}: {text}" for s in scenes for name, layer in s.layers.items() for text in layer.remarks}
    ):
        note(remark)
    return scenes


def _layer(modality: str, files: list[tuple[Name, Source]], stated: Stated, masks: list[CloudMask]) -> Layer:
    kind = stated.kind or kind_of(modality)
    _refuse_twins(modality, files)
    products = defaultdict(list)
    for name, source in files:
        products[name.time, name.product].append(source)
    acquisitions = [
        Acquisition(
            time,
            tuple(sources),
            masks_for(time, sources[0].raster, masks) if time and kind not in ("radar", "weather") else (),
        )
        for (time, _), sources in sorted(products.items(), key=lambda item: item[0])
    ]
    return Layer(modality, kind, tuple(acquisitions))


def _refuse_twins(modality: str, files: list[tuple[Name, Source]]) -> None:
    """Two files alike in time, place and bands are two passes of a known sensor. Otherwise one would hide the other."""
    seen: dict[object, Source] = {}
    for name, source in files:
        twin = seen.setdefault((name.time, source.raster.grid, *source.bands), source)
        if twin is not source and not (name.time and modality in SENSORS):
            raise UserError(
                f"{twin.raster.path} and {source.raster.path} are both {modality}, of the same area and "
                f"{'time' if name.time else 'without a date'}.\nPut dates (YYYY-MM-DD) or times (YYYYMMDDThhmmss) in "
                f"their names, or tell the modalities apart by folder or in {SCENE_FILE}:  name: {{files: 'pattern'}}"
            )


def _refuse_mixtures(modality: str, rasters: list[Raster]) -> None:
    """`farm_<date>_evi.tif` and `farm_<date>_lst.tif` are no series of one thing."""
    first: dict[object, Path] = {}
    for raster in rasters:
        if wording(raster.path) != wording(other := first.setdefault(raster.grid, raster.path)):
            raise UserError(
                f"{other} and {raster.path} would both be {modality}, but their names suggest different things.\n"
                f"Give each its own folder or, if they are one modality, say so in {SCENE_FILE}:  {modality}: {{}}"
            )


def _refuse_strays(files: list[tuple[Name, Raster]]) -> None:
    """A file far from the rest has a wrong CRS or is in the wrong folder, and would stretch the scene's grid."""
    places = find_places([raster.grid for _, raster in files], margin=1) if files else np.zeros(1)
    if places.any():
        in_main_place = places == np.bincount(places).argmax()
        usual, stray = files[in_main_place.argmax()][1], files[in_main_place.argmin()][1]
        raise UserError(
            f"{stray.path} ({whereabouts(stray.grid)}) lies far from {usual.path} ({whereabouts(usual.grid)}), "
            "and a scene is one area. Check their CRS, or give each area a folder of its own."
        )
