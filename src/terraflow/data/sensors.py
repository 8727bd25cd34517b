"""The modalities and bands that we know by name."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from terraflow.stated import Kind

Unit = Literal["reflectance x 10,000", "dB", "0-255", "metres"]


@dataclass(frozen=True)
class Sensor:
    bands: tuple[str, ...]
    kind: Kind
    unit: Unit | None


_L1C = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12")
# What every Landsat since the fourth, and Sentinel-2, have in common.
SIX_BANDS = ("BLUE", "GREEN", "RED", "NIR", "SWIR1", "SWIR2")

# A product comes before what it is made from, because `S2L2A_20200101_NDVI.tif` holds NDVI.
SENSORS = {
    "NDVI": Sensor(("NDVI",), "optical", None),
    "RGB": Sensor(("RED", "GREEN", "BLUE"), "optical", "0-255"),
    "S2L2A": Sensor(tuple(band for band in _L1C if band != "B10"), "optical", "reflectance x 10,000"),
    "S2L1C": Sensor(_L1C, "optical", "reflectance x 10,000"),
    "LANDSATC2": Sensor(SIX_BANDS, "optical", "reflectance x 10,000"),
    "HLS30": Sensor(SIX_BANDS, "optical", "reflectance x 10,000"),
    "S1RTC": Sensor(("VV", "VH"), "radar", "dB"),
    "S1GRD": Sensor(("VV", "VH"), "radar", "dB"),
    "DEM": Sensor(("DEM",), "terrain", "metres"),
}
SENTINEL_2 = ("S2L2A", "S2L1C")
QUALITY_BITS = ("QA_PIXEL", "Fmask")
CLOUD_MASKS = ("CLM", "SCL", *QUALITY_BITS)

_KIND_WORDS: dict[Kind, set[str]] = {
    "radar": {"RADAR", "SAR", "S1", "S1A", "S1B", "S1C", "S1D", "SENTINEL1", "S1GRD", "S1RTC", "VV", "VH", "HH", "HV"},
    "weather": {"WEATHER", "METEO", "ERA5", "AGERA5", "PRECIPITATION", "TEMPERATURE"},
    "classes": {"LULC", "LANDCOVER"},
}
_S2_NICKNAMES = {
    "B01": "COASTAL COASTALAEROSOL",
    "B02": "BLUE",
    "B03": "GREEN",
    "B04": "RED",
    "B05": "REDEDGE1",
    "B06": "REDEDGE2",
    "B07": "REDEDGE3",
    "B08": "NIR NIRBROAD",
    "B8A": "NIR08 NIRNARROW",
    "B09": "NIR09 WATERVAPOR",
    "B10": "CIRRUS",
    "B11": "SWIR1 SWIR16",
    "B12": "SWIR2 SWIR22",
}
_BAND_SPELLINGS = {
    **{name: band for band, names in _S2_NICKNAMES.items() for name in [*names.split(), band.replace("B0", "B")]},
    **{"R": "RED", "G": "GREEN", "B": "BLUE", "B08A": "B8A", "ELEVATION": "DEM"},
}
_OTHER_SPELLINGS = {"NIR08": "NIR", "SWIR16": "SWIR1", "SWIR22": "SWIR2"}


_MODALITIES = {name.upper().replace("_", ""): name for name in (*SENSORS, *CLOUD_MASKS)}


def squeezed(name: str) -> str:
    """A name without case or punctuation."""
    return re.sub(r"[\W_]", "", name).upper()


def words(name: str) -> set[str]:
    """The words of a name and each two neighbours joined, so that `S2_L2A` has S2L2A among them."""
    parts = re.split(r"[\W_]+", name.upper())
    return {*parts, *(first + second for first, second in pairwise(parts))}


def modality_name(name: str) -> str:
    """Our spelling of a modality that we know; any other name as it is."""
    return _MODALITIES.get(squeezed(name), name)


def kind_of(modality: str) -> Kind:
    if modality in SENSORS:
        return SENSORS[modality].kind
    return next((kind for kind, hints in _KIND_WORDS.items() if hints & words(modality)), "optical")


def usual_bands(modality: str) -> tuple[str, ...]:
    """A known sensor's bands, in order. Any other modality has none."""
    return SENSORS[modality].bands if modality in SENSORS else ()


def numbered_bands(count: int) -> tuple[str, ...]:
    """Names for unnamed bands. They hold the count, so that band 1 of 3 is never taken for band 1 of 4."""
    return tuple(f"{index} of {count}" for index in range(1, count + 1))


def band_name(modality: str, name: str) -> str:
    """Our spelling of a known sensor's band (`b2` and `blue` are B02); any other name as it is."""
    text = re.sub(r"(?<=.{3})[126]0M$", "", squeezed(name))
    spellings = (text, _BAND_SPELLINGS.get(text), _OTHER_SPELLINGS.get(text))
    masks = CLOUD_MASKS if modality in SENSORS else ("CLM", "SCL")
    return next((band for band in (*usual_bands(modality), *masks) if squeezed(band) in spellings), name)


def sensor_and_band(name: str) -> tuple[str, str] | None:
    """Both parts of a name such as `S2-L2A-B04`."""
    for gap in re.finditer(r"[\W_]", name):
        sensor = squeezed(name[: gap.start()])
        if sensor in SENSORS and (band := band_name(sensor, name[gap.end() :])) in (*usual_bands(sensor), *CLOUD_MASKS):
            return sensor, band
    return None


def sensor_with(names: Collection[str], preferred: Collection[str] = ()) -> dict[str, str]:
    """The sensor of each name that is a band, for data that does not say what it is."""
    spelled = {squeezed(name) for name in names}
    found = {}
    if any(re.fullmatch(r"B0\d|B8A|SCL|REDEDGE\d", name) for name in spelled):
        level = "S2L1C" if {"B10", "CIRRUS"} & spelled else "S2L2A"
        found[level] = SENTINEL_2 if level == "S2L2A" and "SCL" not in spelled else (level,)
    found["S1GRD"] = ("S1GRD", "S1RTC")
    sensors = [next((each for each in (usual, *alike) if each in preferred), usual) for usual, alike in found.items()]
    return {name: sensor for sensor in sensors for name in names if band_name(sensor, name) in usual_bands(sensor)}


def in_band_order(modality: str, bands: Collection[str]) -> tuple[str, ...]:
    usual = usual_bands(modality)
    return (*(band for band in usual if band in bands), *sorted(set(bands) - set(usual)))


def unit_of(modality: str) -> Unit | None:
    return SENSORS[modality].unit if modality in SENSORS else None
