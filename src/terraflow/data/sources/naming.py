"""What a file's path says: its modality, its date and perhaps its band."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import PurePath

from terraflow.data.sensors import CLOUD_MASKS, SENSORS, modality_name, squeezed, words
from terraflow.data.sources.image import Name
from terraflow.stated import Stated

NAMELESS = "image"

_TIMESTAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[T_ ]?([01]\d|2[0-3])([-_:.]?)([0-5]\d)\6([0-5]\d)Z?)?(?!\d)"
)
_DAY_OF_YEAR = re.compile(r"(?<![A-Za-z\d])(?:A|doy)((?:19|20)\d\d)([0-3]\d\d)(?:000000)?(?!\d)")
_BAND = re.compile(
    r"(?<![a-z\d])(B\d\d?A?|VV|VH|HH|HV|coastal|red(?:edge\d)?|green|blue|nir(?:0[89])?|swir(?:16|22|1|2))(?![a-z\d])",
    re.IGNORECASE,
)
_RESOLUTION = re.compile(r"(?<![a-zA-Z\d])R?[126]0m(?![a-zA-Z\d])")
_PUNCTUATION = " -_./"


def parse_name(path: PurePath, stated: Mapping[str, Stated], series: bool = False) -> Name:
    """Read a path relative to its scene. A `series` holds its dates itself."""
    folders = [text for part in path.parent.parts if not _is_date_part(text := without_dates(part))]
    # The innermost date is the image's; one above it may be that of the export or the period.
    time = next(
        filter(None, map(timestamp, (path.stem, *path.parent.parts[::-1], path.with_suffix("").as_posix()))), None
    )
    stem = _BAND.sub("", path.stem)
    product = _RESOLUTION.sub("", (path.parent / f"{stem}{path.suffix}").as_posix())

    def named(modality: str, home: list[str], below: list[str] | None = None) -> Name:
        chip = chip_of(PurePath(*(below or ()), stem), modality)
        return Name(modality, time, tuple(_BAND.findall(path.stem)), product, tuple(home), chip)

    for modality, entry in stated.items():
        if entry.files and fnmatchcase(path.as_posix(), entry.files):
            return named(modality, [])

    # An undated file must bear a name exactly: `forest_from_NDVI.tif` is not NDVI.
    mentioned = words(stem) if time or series else {modality_name(stem)}
    mask = next((name for name in CLOUD_MASKS if {name, squeezed(name)} & mentioned), None)
    known = [modality_name(folder) in (*SENSORS, *CLOUD_MASKS, *stated) for folder in folders]
    if any(known):
        depth = known.index(True)
        return named(mask or modality_name(folders[depth]), folders[:depth], folders[depth + 1 :])
    if sensor := mask or next((name for name in SENSORS if name in mentioned), None):
        return named(sensor, [] if mask else folders)
    if folders and (time or series):
        return named(folders[-1], folders[:-1])
    text = _DAY_OF_YEAR.sub("/", _TIMESTAMP.sub("/", stem if time or series else path.stem))
    modality = next(filter(None, (piece.strip(_PUNCTUATION) for piece in text.split("/"))), NAMELESS)
    if series and modality not in stated:
        # Numbers tell a series' years or places apart, and not what it shows.
        modality = re.split(r"(?:^|[\W_]+)\d", modality)[0] or NAMELESS
    return named(modality, folders)


def wording(path: PurePath) -> set[str]:
    """The words of a file's name that could name its content: not its date, its band or its tile."""
    return {word for word in re.split(r"[\W_]+", _BAND.sub("", path.stem.lower())) if word.isalpha() and len(word) > 2}


def names_labels(*parts: str, claimed: bool = False) -> bool:
    """`labels*` always does. The looser hints give way to what the user has `claimed` as an input."""
    hinted = {"LABEL", "LABELS", "TRUTH", "GROUNDTRUTH"} & words("/".join(parts))
    return any(part.lower().startswith("labels") for part in parts) or bool(hinted and not claimed)


def timestamp(text: str) -> datetime | None:
    return next(iter(timestamps(text)), None)


def timestamps(text: str) -> list[datetime]:
    found = []
    for match in _TIMESTAMP.finditer(text):
        year, month, day, hour, minute, second = (int(match[group] or 0) for group in (1, 3, 4, 5, 7, 8))
        try:
            found.append(datetime(year, month, day, hour, minute, second))
        except ValueError:
            continue
    return found or [datetime(int(year), 1, 1) + timedelta(int(day) - 1) for year, day in _DAY_OF_YEAR.findall(text)]


def without_dates(text: str) -> str:
    return _DAY_OF_YEAR.sub("", _TIMESTAMP.sub("", text)).strip(_PUNCTUATION)


def chip_of(name: PurePath, modality: str) -> str:
    """What is left of a name, or of its folder if it has one, without its date and modality."""
    text = without_dates(name.parts[0]) if name.parts else ""
    spelled = "[-_ ]?".join(map(re.escape, modality))
    text = re.sub(rf"(?i)(?<![a-z\d])({spelled}|labels?|S2L2A|S2L1C|S[12])(?![a-z\d])", "", _RESOLUTION.sub("", text))
    return re.sub(r"([-_.])[-_.]+", r"\1", text).strip(_PUNCTUATION)


def _is_date_part(text: str) -> bool:
    """Whether a folder is named for a year, a month, a day or nothing but a date."""
    return re.fullmatch(r"((19|20)\d\d([-_]?\d\d)?|\d\d)?", text) is not None
