"""From a file's numbers to its sensor's unit."""

from dataclasses import dataclass

import numpy as np

from terraflow.data.raster import Gaps, Raster
from terraflow.data.scene_file import SCENE_FILE, Stated
from terraflow.data.sensors import SENSORS
from terraflow.errors import UserError

USUAL_FILLS = (-9999.0, -32768.0)


@dataclass(frozen=True)
class Conversion:
    gaps: Gaps
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    to_decibels: bool = False
    remark: str | None = None

    def apply(self, values: np.ndarray, index: int) -> np.ndarray:
        scale, offset = self.scales[index - 1], self.offsets[index - 1]
        if (scale, offset) != (1, 0):
            values = values * scale + offset
        return 10 * np.log10(np.where(values > 0, values, np.nan)) if self.to_decibels else values


def find_conversion(raster: Raster, index: int, modality: str, stated: Stated) -> Conversion:
    """Apply the stated or stored scale, then judge the unit from the values of the band at `index`."""
    unit = SENSORS[modality].unit if modality in SENSORS else None
    fills = USUAL_FILLS if stated.nodata is None else (*USUAL_FILLS, stated.nodata)
    gaps = Gaps(fills, zero_in_all_bands=unit in ("reflectance x 10,000", "dB"))
    scales, offsets = raster.scales, raster.offsets
    if stated.scale is not None or stated.offset is not None:
        scales, offsets = (stated.scale or 1.0,) * len(scales), (stated.offset or 0.0,) * len(scales)
    plain = Conversion(gaps, scales, offsets)
    if unit in (None, "metres") or not (values := plain.apply(raster.glimpse(index, gaps), index)).size:
        return plain

    typical = float(np.median(values))
    fractional = raster.dtype.startswith("float") or scales[index - 1] != 1
    if unit == "reflectance x 10,000" and fractional and np.abs(values).max() < 7:
        scaled = [tuple(10_000 * number for number in numbers) for numbers in (scales, offsets)]
        return Conversion(gaps, scaled[0], scaled[1], remark="reflectance in 0-1 is multiplied by 10,000")
    if unit == "dB" and 0 < typical < 5 and values.min() > -0.1 and fractional:
        return Conversion(gaps, scales, offsets, to_decibels=True, remark="linear backscatter is converted to dB")
    plausible = {
        "reflectance x 10,000": (raster.dtype != "uint8" or fractional) and typical > -500,
        "dB": -60 < typical < 0 or (0 <= typical < 20 and values.min() < -0.1),
        "0-255": values.max() <= 255 and (values.max() > 1.5 or not fractional),
    }
    if not plausible[unit]:
        raise UserError(
            f"{raster.path} holds {raster.dtype} values around {typical:.4g}, and {modality} is in {unit}.\n"
            f"State how to convert them in {SCENE_FILE}:  {modality}: {{scale: ..., offset: ...}}\n"
            f"or give the files another name than {modality}, to use them as a modality of their own."
        )
    return plain
