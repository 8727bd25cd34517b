"""Sort a folder's files into inputs and those left out, each with its reason."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from terraflow.data.naming import Name, parse_name
from terraflow.data.raster import output_kind
from terraflow.data.scene_file import SCENE_FILE, Stated
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, words
from terraflow.errors import UserError, listing

GEOTIFF = (".tif", ".tiff")
SIDE_FILES = (".aux.xml", ".ovr", ".msk", ".tfw", ".prj", "scene.yaml", "scene.yml")

LABELS, OUTPUT, NO_GEOTIFF = "labels are never an input", "written by terraflow", "not a GeoTIFF"
OUT_OF_PERIOD, IGNORED, UNUSED = "outside the period", f"ignored in {SCENE_FILE}", "a modality that is not in use"
UNSURPRISING = (LABELS, OUTPUT, OUT_OF_PERIOD, IGNORED)


@dataclass(frozen=True)
class Selection:
    """Which of a folder's files a job wants."""

    start: date | None = None
    end: date | None = None
    modalities: Collection[str] | None = None
    labels: Collection[Path] = ()


@dataclass
class Survey:
    inputs: dict[Path, Name] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def survey(folder: Path, stated: dict[str, Stated], selection: Selection) -> Survey:
    names = {path: parse_name(path.relative_to(folder), stated) for path in _files(folder)}
    if absent := stated.keys() - {name.modality for name in names.values()} - set(CLOUD_MASKS):
        raise UserError(
            f"{folder / SCENE_FILE} describes {listing(sorted(absent))}, and no file in the scene is named so. "
            f"Correct the name, or say which files are meant:  {min(absent)}: {{files: 'folder/*.tif'}}"
        )
    dated = {name.modality for name in names.values() if name.time}
    labels = {path.resolve() for path in selection.labels}
    found = Survey()
    for path, name in names.items():
        parts = path.relative_to(folder).parts
        if path.resolve() in labels or _names_labels(parts, claimed=bool(stated.get(name.modality, Stated()).files)):
            reason: str | None = LABELS
        elif path.suffix.lower() not in GEOTIFF:
            reason = NO_GEOTIFF
        else:
            reason = _objection(path, name, stated, selection, name.modality in dated)
        if reason:
            found.left_out["/".join(parts)] = reason
        else:
            found.inputs[path] = name
    _refuse_nested_scenes(folder, found.inputs.values())
    return found


def _names_labels(parts: tuple[str, ...], claimed: bool) -> bool:
    """`labels*` always does. The looser hints give way to a `files` pattern."""
    hinted = {"LABEL", "LABELS", "TRUTH", "GROUNDTRUTH"} & words("/".join(parts))
    return any(part.lower().startswith("labels") for part in parts) or bool(hinted and not claimed)


def _files(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and Path(parent, name).resolve() not in visited
        )
        for name in sorted(files):
            if not name.startswith(".") and not name.lower().endswith(SIDE_FILES):
                yield Path(parent, name)


def _objection(path: Path, name: Name, stated: dict[str, Stated], selection: Selection, dated: bool) -> str | None:
    if stated.get(name.modality, Stated()).ignore:
        return IGNORED
    if name.time and not (selection.start or date.min) <= name.time.date() <= (selection.end or date.max):
        return OUT_OF_PERIOD
    reason = None
    if not name.time and (dated or name.modality in CLOUD_MASKS):
        reason = f"no date in its name, which {name.modality} needs; write it as YYYY-MM-DD or YYYYMMDD"
    elif not name.time and name.modality not in (*SENSORS, *stated):
        reason = (
            "undated and unknown, so it may be the answer in disguise; "
            f"put a date (YYYY-MM-DD) in its name, or admit it in {SCENE_FILE}:  {name.modality}: {{}}"
        )
    elif selection.modalities is not None and name.modality not in (*selection.modalities, *CLOUD_MASKS):
        reason = UNUSED
    try:
        return OUTPUT if output_kind(path) else reason
    except UserError:
        # A broken file that nobody asked for stops nothing. A broken input is named when it is opened.
        return reason


def _refuse_nested_scenes(folder: Path, names: Collection[Name]) -> None:
    homes = defaultdict(set)
    for name in names:
        if name.modality not in CLOUD_MASKS:
            homes[name.modality].add("/".join(name.home) or ".")
    for modality, places in homes.items():
        if len(places) > 1:
            raise UserError(
                f"{folder} has {modality} in several folders ({listing(sorted(places), 3)}). "
                f"If each is a scene, give them all:  {folder}/*\n"
                f"If they are one scene, say which files make a modality in {SCENE_FILE}:  "
                f"{modality}: {{files: '*{modality}*'}}"
            )
