"""Open whatever is given as DATA as scenes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from terraflow.data.formats import YAML, is_cube, is_table
from terraflow.data.scene import Scene, folder_name
from terraflow.data.sensors import CLOUD_MASKS
from terraflow.data.sources.assembly import assemble
from terraflow.data.sources.description import read_description, statements
from terraflow.data.sources.folder import add_files
from terraflow.data.sources.image import Selection
from terraflow.data.sources.layout import refuse_mixtures, split_into_scenes
from terraflow.data.sources.naming import NAMELESS
from terraflow.data.sources.survey import UNSURPRISING, Survey
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.schema import read_yaml
from terraflow.stated import SCENE_FILE, Description

# A path, an xarray object, or such objects by modality.
Origin = Path | Any


def find_scenes(origins: Iterable[Origin], selection: Selection) -> list[Scene]:
    """Every scene, even one without imagery."""
    scenes, found = [], set()
    for number, origin in enumerate(origins, start=1):
        opened, modalities = _open(origin, selection, number)
        scenes += opened
        found |= modalities
    _refuse_absent("The config's `data`", selection.description, found)
    return scenes


def open_scenes(origins: Iterable[Origin], selection: Selection) -> list[Scene]:
    """Scenes to work on: each has imagery, and the user hears of files that they may have expected to be used."""
    scenes = find_scenes(origins, selection)
    surprises = defaultdict(list)
    for scene in scenes:
        if not scene.layers:
            wanted = listing(selection.modalities) if selection.modalities else "imagery"
            reasons = listing((f"{path} ({reason})" for path, reason in scene.left_out.items()), 3) or "nothing"
            raise UserError(
                f"{scene.path} has no {wanted} to use. Left out: {reasons}.\n"
                "A scene holds dated rasters such as S2L2A/2023-06-04.tif; `terraflow inspect` shows what is found."
            )
        if doubt := next((layer.doubt for layer in scene.layers.values() if layer.doubt), None):
            raise UserError(doubt)
        for path, reason in scene.left_out.items():
            if reason not in UNSURPRISING:
                surprises[reason].append((scene.folder or Path()) / path)
    for reason, paths in surprises.items():
        note(f"Left out {listing(paths, 2)}: {reason}")
    remarked = defaultdict(list)
    for scene in scenes:
        for name, layer in scene.layers.items():
            for remark in layer.remarks:
                remarked[name, remark].append(scene.path)
    for (name, remark), paths in sorted(remarked.items()):
        note(f"{name} of {listing(paths, 2)}: {remark}")
    return scenes


def _open(origin: Origin, selection: Selection, number: int) -> tuple[list[Scene], set[str]]:
    if is_table(origin):
        raise UserError(f"{origin if isinstance(origin, Path) else 'A DataFrame'} is a table, and scenes are needed.")
    path = origin if isinstance(origin, Path) else Path(f"xarray{number}")
    is_folder, is_yaml = path is origin and path.is_dir() and not is_cube(path), path.suffix.lower() in YAML
    folder = path if is_folder else path.parent if path is origin else None
    own = read_yaml(Description, path) if is_yaml else read_description(path if is_folder else None)
    stated = statements(selection.description, own)
    if selection.before_event:
        selection = _before_event(selection, own, path)
    survey, area = Survey(stated, selection), None
    if search := own.stac or selection.description.stac:
        area = survey.add_catalogue(search, folder or Path())
    if path is not origin:
        for modality, cube in (origin if isinstance(origin, dict) else {NAMELESS: origin}).items():
            survey.add_xarray(cube, modality)
    elif not is_yaml:
        add_files(survey, path)
    images = survey.inputs()
    _refuse_absent(path / SCENE_FILE if is_folder else path, own, survey.modalities)

    name = (folder_name(path) if is_folder else path.stem).removesuffix(".SAFE").removesuffix(".zarr")
    by_chip = selection.description.by_chip if own.by_chip is None else own.by_chip
    scenes: list[Scene] = []
    for chip, members in split_into_scenes(path, images, by_chip).items():
        refuse_mixtures(members, stated)
        layers, bands_left_out = assemble(members, stated, area)
        layers = {name: layer.thinned(selection.dates) for name, layer in layers.items()}
        if selection.shuffle_dates:
            layers = {name: layer.shuffled() for name, layer in layers.items()}
        left_out = bands_left_out if scenes else survey.left_out | bands_left_out
        scenes.append(Scene(chip or name, path / "*" / chip if chip else path, folder, layers, left_out, area))
    return scenes, survey.modalities


def _before_event(selection: Selection, own: Description, path: Path) -> Selection:
    nested = [read_description(file.parent) for file in path.rglob("*/scene.y*ml")]
    if not (events := [each.event_date for each in (own, selection.description, *nested) if each.event_date]):
        raise UserError(
            f"A risk map may use only what was seen before the event, and {path} has no event date. Give --event-date "
            f"(tomorrow, for a forecast), or write in its {SCENE_FILE}:  event_date: 2020-01-15"
        )
    return replace(selection, end=min(selection.end or date.max, min(events) - timedelta(1)))


def _refuse_absent(source: object, description: Description, found: set[str]) -> None:
    absent = statements(description).keys() - found - set(CLOUD_MASKS)
    if absent and not description.stac:
        raise UserError(
            f"{source} describes {listing(sorted(absent))}, and no file in the scene is named so. "
            f"Correct the name, or say which files are meant:  {min(absent)}: {{files: 'folder/*.tif'}}"
        )
