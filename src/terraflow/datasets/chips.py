"""A public dataset's samples, written once as scenes that every verb can read."""

import io
import json
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning

from terraflow.data.layer import evenly
from terraflow.data.raster_file import file_version
from terraflow.data.sensors import kind_of
from terraflow.datasets.writing import write_raster
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.progress import progress_bar
from terraflow.stated import SCENE_FILE

SPLITS = ("train", "validation", "test")
TEN_BANDS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12")
RADAR = ("VV", "VH")
SPACING, PER_ROW = 1024, 256  # of the nominal places, in pixels and in chips


@dataclass(frozen=True)
class Stack:
    modality: str
    values: np.ndarray  # by time, band, row and column; radar in dB, and NaN for no data
    dates: Sequence[date] | None
    bands: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.values.shape[:2] != (len(self.dates or [None]), len(self.bands)):
            raise ValueError(f"{self.modality} has the shape {self.values.shape}")

    def take(self, steps: Sequence[int]) -> "Stack":
        assert self.dates
        return replace(self, values=self.values[list(steps)], dates=[self.dates[step] for step in steps])

    def thinned(self, count: int) -> "Stack":
        return self.take(evenly(len(self.values), count))


@dataclass(frozen=True)
class Chip:
    stacks: Sequence[Stack]
    labels: np.ndarray  # NaN for none
    before_event: bool = False  # the stacks hold nothing else


@dataclass(frozen=True)
class Entry:
    name: str
    split: str
    files: Sequence[Path]
    read: Callable[[], Chip | None]  # None where the experiment leaves it out


@dataclass(frozen=True)
class Few:
    """So many chips of each split: for risk, ones with both hit and spared ground."""

    count: int
    disaster: str | None

    def takes(self, labels: np.ndarray) -> bool:
        codes = {f"{code:g}" for code in np.unique(labels[~np.isnan(labels)])}
        return self.disaster is None or {self.disaster} < codes


@dataclass(frozen=True)
class Origin:
    """What a download holds, and where it is from."""

    title: str
    layout: str
    address: str

    def lacks(self, where: Path, what: object) -> UserError:
        return UserError(f"{where} has no {what}. {self.title} is {self.layout}.\nGet it from {self.address}.")

    def require(self, paths: Iterable[Path]) -> None:
        if missing := [path for path in paths if not path.exists()]:
            raise self.lacks(missing[0].parent, listing((path.name for path in missing), 3))


def read_tiff(source: Path | bytes) -> np.ndarray:
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(source if isinstance(source, Path) else io.BytesIO(source)) as file,
    ):
        return np.asarray(file.read())


def without(values: np.ndarray, *codes: float) -> np.ndarray:
    return np.where(np.isin(values, codes), np.nan, values).astype(np.float32)


def write_scenes(entries: Sequence[Entry], out: Path, metres: int, variant: object, few: Few | None) -> Path:
    """Returns a folder with `train`, `validation` and `test`. A stopped call goes on."""
    files = sorted({path for entry in entries for path in entry.files})
    names = [(entry.name, entry.split) for entry in entries]
    folder = out / f"scenes-{fingerprint(list(map(file_version, files)), names, variant, few)}"
    if (folder / ".whole").exists():
        return folder
    counts = dict.fromkeys(SPLITS, 0)
    with progress_bar() as bar:
        for number, entry in enumerate(bar.track(entries, description="Writing scenes")):
            scene = folder / entry.split / f"{number:06}"
            full = few and counts[entry.split] == few.count
            if not full and (scene.exists() or _write(entry, scene, number, metres, few)):
                counts[entry.split] += 1
    if not counts["train"] or not counts["test"]:
        raise UserError(f"{files[0].parent} has no usable sample to train on, or none to test on. Download all of it.")
    (folder / ".whole").touch()
    return folder


@contextmanager
def reading(entry: Entry) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, EOFError, LookupError, RuntimeError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(
            f"The sample {entry.name} can't be read from {listing(entry.files, 3)}: {error}. Download it again."
        ) from error


def _write(entry: Entry, scene: Path, number: int, metres: int, few: Few | None) -> bool:
    with reading(entry):
        chip = entry.read()
    if chip is None or np.isnan(chip.labels).all() or (few and not few.takes(chip.labels)):
        return False
    # Many datasets have no coordinates, and others overlap, so each chip gets a nominal place of its own.
    row, column = divmod(number, PER_ROW)
    grid = Affine(metres, 0, metres * SPACING * column, 0, -metres, 3_658_000 - metres * SPACING * row), "EPSG:6933"
    draft, tags = scene.with_name(f".{scene.name}"), {"SOURCE": f"{entry.name}, at a nominal place"}
    shutil.rmtree(draft, ignore_errors=True)
    stated: dict[str, object] = {}
    images = [
        (stack, stack.dates[step] if stack.dates else None, image)
        for stack in chip.stacks
        for step, image in enumerate(stack.values)
    ]
    for seconds, (stack, day, image) in enumerate(images):
        if not np.isnan(image).all():
            # The seconds keep two images of one day apart.
            when = f"/{datetime.combine(day, time.min) + timedelta(seconds=seconds):%Y%m%dT%H%M%S}" if day else ""
            write_raster(draft / f"{stack.modality}{when}.tif", image, *grid, stack.bands, tags)
            stated[stack.modality] = _settled(stack.modality)
    if not stated:
        return False
    if chip.before_event:
        stated["event_date"] = str(max(max(stack.dates) for stack in chip.stacks if stack.dates) + timedelta(1))
    write_raster(draft / "labels.tif", chip.labels[None].astype(np.float32), *grid, None, tags)
    (draft / SCENE_FILE).write_text(json.dumps(stated), encoding="utf-8")
    draft.rename(scene)
    return True


def _settled(modality: str) -> dict[str, object]:
    """The units are known, so nothing is left to guess."""
    if kind_of(modality) == "radar":
        return {"backscatter": "dB"}
    return {"scale": 1, "offset": 0} if kind_of(modality) == "optical" else {}
