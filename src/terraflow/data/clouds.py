"""Cloud masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terraflow.data.raster import Raster
from terraflow.errors import UserError
from terraflow.stated import SCENE_FILE

# No data, defective, cloud shadow, cloud of medium and of high probability, cirrus.
SCL_UNUSABLE = (0, 1, 3, 8, 9, 10)
# Landsat: fill, dilated cloud, cirrus, cloud, shadow. HLS: cirrus, cloud, beside a cloud, shadow.
UNUSABLE_BITS = {"QA_PIXEL": 0b11111, "Fmask": 0b1111}


@dataclass(frozen=True, eq=False)
class CloudMask:
    name: str
    raster: Raster
    index: int
    stack: tuple[int, ...]
    cloudy: Sequence[int] | None


def hidden_by(
    mask: str, codes: np.ndarray, cloudy: Sequence[int] | None, where: object, nodata: float | None = None
) -> np.ndarray:
    """True where the ground is hidden. `codes` are NaN beyond the mask's edge."""
    if cloudy is not None:
        return np.isin(codes, cloudy)
    if mask in UNUSABLE_BITS:
        return np.asarray(np.nan_to_num(codes).astype(np.int64) & UNUSABLE_BITS[mask] > 0)
    hidden, allowed = (SCL_UNUSABLE, range(12)) if mask == "SCL" else ((1,), (0, 1))
    blank = (255, nodata or 255)
    strange = ~np.isin(codes, (*allowed, *blank)) & ~np.isnan(codes)
    if strange.any():
        raise UserError(
            f"{where} holds the value {codes[strange][0]:g}, and {mask} holds 0 to {allowed[-1]}.\n"
            f"List the codes that hide the ground in {SCENE_FILE}:  {mask}: {{cloudy: [...]}}"
        )
    return np.isin(codes, (*hidden, *blank))
