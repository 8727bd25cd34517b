"""Files as the agencies name them: Sentinel-2 SAFE, Landsat Collection 2 and HLS."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from terraflow.data.offset import OFFSET
from terraflow.data.sensors import SIX_BANDS, usual_bands
from terraflow.data.sources.image import Name
from terraflow.data.sources.listing import read_member
from terraflow.errors import unreadable

_SAFE = re.compile(r"S2[A-D]_MSI(L2A|L1C)_\d{8}T\d{6}_N(\d{4})_")
_SAFE_BAND = re.compile(r"T\d\d[A-Z]{3}_(\d{8}T\d{6})_(B\d[\dA]|SCL)(?:_(\d0)m)?")
_LANDSAT = re.compile(r"(L[CETO]0(\d)_L2S[PR]_\d{6}_(\d{8})_\d{8}_02_\w\w)_((?:SR|ST|QA)_[A-Z\d]+|MTL|ANG|thumb)(.*)")
_HLS = re.compile(r"(HLS\.([LS])30\.T\w{5}\.(\d{7}T\d{6})\.v2\.0)\.(B\d[\dA]|Fmask|[SV][AZ]A)(.*)")

_LANDSAT_SCALING = (2.75e-5, -0.2)
_BAND_NUMBERS = {
    "TM": ("SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B7"),
    "OLI": ("SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "SR_B7"),
    "L": ("B02", "B03", "B04", "B05", "B06", "B07"),
    "S": ("B02", "B03", "B04", "B8A", "B11", "B12"),
}


def product_names(paths: Sequence[Path]) -> dict[Path, Name | None]:
    """A name for each band and mask of a product, and None for its other files."""
    names: dict[Path, Name | None] = {}
    for path in paths:
        if match := _LANDSAT.fullmatch(path.stem):
            product, mission, day, band, ending = match.groups()
            numbers = _BAND_NUMBERS["OLI" if mission in "89" else "TM"]
            time = datetime.strptime(day, "%Y%m%d")
            names[path] = _six_band_name("LANDSATC2", time, product + ending, band, numbers, _LANDSAT_SCALING)
        elif match := _HLS.fullmatch(path.stem):
            product, satellite, moment, band, ending = match.groups()
            time = datetime.strptime(moment, "%Y%jT%H%M%S")
            names[path] = _six_band_name("HLS30", time, product + ending, band, _BAND_NUMBERS[satellite], (1e-4, 0))
    return names | _safe_names(paths)


def offset_of_baseline(baseline: str) -> float:
    return -OFFSET if int(baseline.replace(".", "")) >= 400 else 0


def _six_band_name(
    sensor: str, time: datetime, product: str, band: str, numbers: tuple[str, ...], scaling: tuple[float, float]
) -> Name | None:
    if band in ("QA_PIXEL", "Fmask"):
        return Name(band, time, product=product)
    return Name(sensor, time, (SIX_BANDS[numbers.index(band)],), product, scaling=scaling) if band in numbers else None


def _safe_names(paths: Sequence[Path]) -> dict[Path, Name | None]:
    metadata = {path.parent: path for path in paths if path.name in ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")}
    products: dict[Path, list[Path]] = {}
    for path in paths:
        if any(_SAFE.match(part) for part in path.parts[:-1]) or not metadata.keys().isdisjoint(path.parents):
            root = next(folder for folder in path.parents if folder in metadata or _SAFE.match(folder.name))
            products.setdefault(root, []).append(path)
    names: dict[Path, Name | None] = {}
    for root, files in products.items():
        matches = {path: match for path in files if (match := _SAFE_BAND.fullmatch(path.stem))}
        if not matches:
            continue
        names |= dict.fromkeys(files)
        sensor, scalings = _safe_scalings(root, metadata)
        finest = {match[2]: path for path, match in sorted(matches.items(), key=lambda item: -int(item[1][3] or 0))}
        for band, path in finest.items():
            time = datetime.strptime(matches[path][1], "%Y%m%dT%H%M%S")
            names[path] = Name("SCL" if band == "SCL" else sensor, time, (band,), str(root), scaling=scalings.get(band))
    return names


def _safe_scalings(root: Path, metadata: Mapping[Path, Path]) -> tuple[str, dict[str, tuple[float, float]]]:
    """The sensor and each band's scale and offset, from the product's metadata or else from its name."""
    bands = usual_bands("S2L1C")
    if root not in metadata:
        level, baseline = _SAFE.findall(root.name)[0]
        return f"S2{level}", dict.fromkeys(bands, (1, offset_of_baseline(baseline)))
    try:
        elements = ElementTree.fromstring(read_member(metadata[root])).iter()
        offsets = {
            bands[int(each.attrib["band_id"])]: float(each.text or "")
            for each in elements
            if "_ADD_OFFSET" in each.tag[-11:]
        }
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise unreadable(metadata[root], "a product's metadata", present=True) from error
    return f"S2{metadata[root].stem[-3:]}", {band: (1, offsets.get(band, 0)) for band in bands}
