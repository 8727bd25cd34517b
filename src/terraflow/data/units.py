"""From stored numbers to a sensor's unit: by what is stated or stored, and then by the values themselves."""

from dataclasses import dataclass, replace

import numpy as np

from terraflow.data.sensors import SENTINEL_2, unit_of, words
from terraflow.errors import UserError
from terraflow.stated import SCENE_FILE, Stated

USUAL_FILLS = (-9999.0, -32768.0)
REFLECTANCE = "reflectance x 10,000"


@dataclass(frozen=True)
class Conversion:
    """For some bands. Its methods take values with the band on the first axis."""

    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    fills: tuple[float, ...] = ()
    valid: tuple[float, float] | None = None
    decibels_per_decade: int = 0
    factor: float = 1  # what the scales and offsets include, to get from their own unit to the sensor's
    remarks: tuple[str, ...] = ()

    def of(self, positions: list[int]) -> "Conversion":
        scales, offsets = (tuple(numbers[each] for each in positions) for numbers in (self.scales, self.offsets))
        return replace(self, scales=scales, offsets=offsets)

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """The result may be `stored` itself."""
        low, high = (stored.min(), stored.max()) if stored.size else (0, 0)
        fills = [fill for fill in self.fills if not (fill < low or fill > high)]
        values = stored.copy() if fills or self.valid or {*self.scales} != {1} or any(self.offsets) else stored
        for fill in fills:
            values[stored == fill] = np.nan
        if self.valid:
            values[(stored < self.valid[0]) | (stored > self.valid[1])] = np.nan
        for plane, scale, offset in zip(values, self.scales, self.offsets, strict=True):
            if (scale, offset) != (1, 0):
                plane[...] = plane * np.float64(scale) + offset
        if self.decibels_per_decade:
            return np.asarray(self.decibels_per_decade * np.log10(np.where(values > 0, values, np.nan)))
        return values


def zero_is_a_gap(modality: str) -> bool:
    """Where every band is 0, that is."""
    return unit_of(modality) in (REFLECTANCE, "dB")


def declared_conversion(
    modality: str, stated: Stated, dtype: str, scales: tuple[float, ...], offsets: tuple[float, ...]
) -> Conversion:
    if stated.scale is not None or stated.offset is not None:
        scales, offsets = (stated.scale or 1.0,) * len(scales), (stated.offset or 0.0,) * len(scales)
    fills = list(USUAL_FILLS) if stated.nodata is None else [*USUAL_FILLS, stated.nodata]
    if dtype == "uint16" or zero_is_a_gap(modality):
        fills.append(65535)
    # With an offset, a stored 0 would be a reflectance far below nothing.
    if unit_of(modality) == REFLECTANCE and min(offsets) < 0:
        fills.append(0)
    return Conversion(scales, offsets, tuple(fills), stated.valid)


def checked_conversion(
    declared: Conversion, stored: np.ndarray, dtype: str, modality: str, stated: Stated, where: object
) -> Conversion:
    """Correct what a sample of the stored numbers shows for certain, and refuse what can't be in the unit."""
    if _is_scaled_already(declared, stored, dtype, modality) and stated.scale is None:
        offsets = declared.offsets if modality in SENTINEL_2 else (0,) * len(declared.offsets)
        remarks = (*declared.remarks, "the declared scale is not applied, as the values are in 0-1 already")
        declared = replace(declared, scales=(1,) * len(offsets), offsets=offsets, remarks=remarks)
    values = declared.apply(stored)
    if not (values := values[np.isfinite(values)]).size:
        return declared
    unit, (low, typical, high) = unit_of(modality), np.sort(values)[[0, values.size // 2, -1]]
    fractional = dtype.startswith("float") or declared.scales[0] != 1
    if {"NDVI", "EVI"} & words(modality) and not dtype.startswith("float") and not declared.valid:
        return replace(declared, valid=(-10_000, 10_000)) if abs(np.nanmedian(stored)) <= 10_000 else declared
    if unit == REFLECTANCE and fractional and abs(typical) < 2 and np.mean(np.abs(values) < 7) > 0.99:
        scales, offsets = (tuple(10_000 * each for each in numbers) for numbers in (declared.scales, declared.offsets))
        remarks = ("reflectance in 0-1 is multiplied by 10,000",) * (max(scales) > 10)
        declared = replace(declared, scales=scales, offsets=offsets, factor=10_000, remarks=declared.remarks + remarks)
        low, typical, high = (10_000 * number for number in (low, typical, high))
    linear = fractional and 0 < typical < 5 and low > -0.1
    if stated.backscatter in ("power", "amplitude") or (unit == "dB" and linear and not stated.backscatter):
        declared = replace(
            declared,
            decibels_per_decade=20 if stated.backscatter == "amplitude" else 10,
            remarks=(*declared.remarks, "linear backscatter is converted to dB"),
        )
        low, typical = declared.decibels_per_decade * np.log10(np.maximum([low, typical], 1e-10))
    # An offset that is declared and already gone is put right later, and leaves values just above -1000.
    lowest = -999 if modality in SENTINEL_2 and round(declared.offsets[0]) == -1000 else -500
    plausible = {
        REFLECTANCE: (dtype != "uint8" or fractional) and lowest <= typical < 25_000 and not 0 < low <= high < 1,
        "dB": -60 < typical < 0 or (0 <= typical < 20 and low < -0.1),
        "0-255": high <= 255 and (high > 1.5 or not fractional),
    }
    if not plausible.get(unit or "", True):
        example = "scale: ..., backscatter: amplitude" if unit == "dB" else "scale: ..., offset: ..."
        raise UserError(
            f"{where} holds {dtype} values around {np.median(values):.4g}, and {modality} is in {unit}.\n"
            f"State how to convert them in {SCENE_FILE}:  {modality}: {{{example}}}\n"
            f"or give the data another name than {modality}, to use it as a modality of its own."
        )
    return declared


def _is_scaled_already(declared: Conversion, stored: np.ndarray, dtype: str, modality: str) -> bool:
    """Arithmetic and exports keep a scale that they have applied."""
    if unit_of(modality) != REFLECTANCE or not dtype.startswith("float") or declared.scales[0] > 0.01:
        return False
    return bool(np.any(stored % 1 > 0) and not np.any((stored > 7) & (stored != 65535)))
