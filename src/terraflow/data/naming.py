"""What a file's path says: its modality, its date and perhaps its band."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import PurePath

from terraflow.data.scene_file import Stated
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, modality_name, words

_TIMESTAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?:[T_ ]?([01]\d|2[0-3])[-_:.]?([0-5]\d)[-_:.]?([0-5]\d)Z?)?(?!\d)"
)
_BAND = re.compile(r"(?<![a-z\d])(B\d\d?A?|VV|VH|HH|HV|red|green|blue|nir)(?![a-z\d])", re.IGNORECASE)
_RESOLUTION = re.compile(r"(?<![a-zA-Z\d])R?[126]0m(?![a-zA-Z\d])")
_PUNCTUATION = " -_./"


@dataclass(frozen=True)
class Name:
    modality: str
    time: datetime | None
    bands: tuple[str, ...]  # as in `S2L2A_2020-01-01_B04.tif`
    product: str  # the same for all the band files of one acquisition
    home: tuple[str, ...]  # the folders above the modality, which tell one scene from another


def parse_name(path: PurePath, stated: Mapping[str, Stated]) -> Name:
    """Read a path relative to its scene."""
    folders = [text for part in path.parent.parts if not _is_date_part(text := _without_dates(part))]
    time = _timestamp(path.stem) or _timestamp(path.with_suffix("").as_posix())
    bands = tuple(_BAND.findall(path.stem))
    stem = _BAND.sub("", path.stem)
    product = _RESOLUTION.sub("", (path.parent / f"{stem}{path.suffix}").as_posix())

    for modality, entry in stated.items():
        if entry.files and fnmatchcase(path.as_posix(), entry.files):
            return Name(modality, time, bands, product, ())

    # An undated file must bear a name exactly: `forest_from_NDVI.tif` is not NDVI.
    mentioned = words(stem) if time else {modality_name(stem)}
    mask = next((name for name in CLOUD_MASKS if name in mentioned), None)
    known = [modality_name(folder) in (*SENSORS, *CLOUD_MASKS, *stated) for folder in folders]
    if any(known):
        depth = known.index(True)
        return Name(mask or modality_name(folders[depth]), time, bands, product, tuple(folders[:depth]))
    if sensor := mask or next((name for name in SENSORS if name in mentioned), None):
        return Name(sensor, time, bands, product, () if mask else tuple(folders))
    if folders and time:
        return Name(folders[-1], time, bands, product, tuple(folders[:-1]))
    pieces = (piece.strip(_PUNCTUATION) for piece in _TIMESTAMP.sub("/", stem if time else path.stem).split("/"))
    return Name(next(filter(None, pieces), "image"), time, bands, product, tuple(folders))


def wording(path: PurePath) -> set[str]:
    """The words of a file's name that could name its content: not its date, its band or its tile."""
    return {word for word in re.split(r"[\W_]+", _BAND.sub("", path.stem.lower())) if word.isalpha() and len(word) > 2}


def _timestamp(text: str) -> datetime | None:
    for match in _TIMESTAMP.finditer(text):
        year, month, day, hour, minute, second = (int(match[group] or 0) for group in (1, 3, 4, 5, 6, 7))
        try:
            return datetime(year, month, day, hour, minute, second)
        except ValueError:
            continue
    return None


def _without_dates(text: str) -> str:
    return _TIMESTAMP.sub("", text).strip(_PUNCTUATION)


def _is_date_part(text: str) -> bool:
    """Whether a folder is named for a year, a month, a day or nothing but a date."""
    return re.fullmatch(r"((19|20)\d\d([-_]?\d\d)?|\d\d)?", text) is not None
