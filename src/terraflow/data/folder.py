"""Open folders of GeoTIFFs as scenes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from os import PathLike
from pathlib import Path

from terraflow.data.bands import name_bands
from terraflow.data.clouds import CloudMask, masks_for
from terraflow.data.grid import overlap
from terraflow.data.layer import Acquisition, Layer, Source
from terraflow.data.naming import Name
from terraflow.data.raster import open_raster
from terraflow.data.scene import Scene
from terraflow.data.scene_file import SCENE_FILE, Stated, read_scene_file
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, kind_of
from terraflow.data.survey import UNSURPRISING, Selection, survey
from terraflow.data.units import find_conversion
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import AnyPath

Paths = AnyPath | Iterable[AnyPath]
Day = date | str | None


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def scene_folders(data: Paths) -> list[Path]:
    """The folders, each once and in an order that does not depend on the order given."""
    folders = {folder.resolve(): folder for folder in as_paths(data)}
    if not folders:
        raise UserError("No scene was given. Give at least one folder of GeoTIFFs.")
    for folder in folders.values():
        if not folder.is_dir():
            cause = "is a file" if folder.exists() else "does not exist"
            raise UserError(f"{folder} {cause}. Give scenes: folders of GeoTIFFs, one for each area.")
    return [folders[key] for key in sorted(folders)]


def as_date(day: Day, option: str) -> date | None:
    try:
        return None if day is None else datetime.fromisoformat(str(day)).date()
    except ValueError as error:
        raise UserError(f"{option} {day} is not a date. Write it as YYYY-MM-DD.") from error


def open_scene(folder: Path, selection: Selection) -> Scene:
    stated = defaultdict(Stated, read_scene_file(folder))
    found = survey(folder, dict(stated), selection)
    masks: list[CloudMask] = []
    sources: dict[str, list[tuple[Name, Source]]] = defaultdict(list)
    for path, name in found.inputs.items():
        raster, entry = open_raster(path), stated[name.modality]
        bands = (
            {name.modality: 1} if name.modality in CLOUD_MASKS else name_bands(raster, name.modality, name.band, entry)
        )
        for band in [band for band in bands if band in CLOUD_MASKS and name.time]:
            assert name.time
            index = bands.pop(band)
            if not stated[band].ignore:
                masks.append(CloudMask(band, name.time, raster, index, stated[band].cloudy))
        if name.modality in SENSORS:
            for band in [band for band in bands if band not in SENSORS[name.modality].bands]:
                del bands[band]
                found.left_out[f"{path.relative_to(folder).as_posix()}, band {band}"] = f"not a band of {name.modality}"
        if bands:
            conversion = find_conversion(raster, min(bands.values()), name.modality, entry)
            sources[name.modality].append((name, Source(raster, bands, conversion)))

    layers = {name: _layer(name, sources[name], stated[name], masks) for name in sorted(sources)}
    scene = Scene(folder, layers, found.left_out)
    return _without_strays(scene) if layers else scene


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


def _without_strays(scene: Scene) -> Scene:
    layers, left_out = {}, dict(scene.left_out)
    for name, layer in scene.layers.items():
        kept = []
        for acquisition in layer.acquisitions:
            if overlap(acquisition.sources[0].raster.grid, scene.grid):
                kept.append(acquisition)
            else:
                paths = (source.raster.path.relative_to(scene.folder).as_posix() for source in acquisition.sources)
                left_out |= dict.fromkeys(paths, "lies outside the scene's finest layer; check its CRS")
        if kept:
            layers[name] = replace(layer, acquisitions=tuple(kept))
    return Scene(scene.folder, layers, left_out)
