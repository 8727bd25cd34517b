"""Cloud masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.raster import Raster
from terraflow.data.scene_file import SCENE_FILE
from terraflow.errors import UserError

# No data, defective, cloud shadow, cloud of medium and of high probability, cirrus.
SCL_UNUSABLE = (0, 1, 3, 8, 9, 10)


@dataclass(frozen=True)
class CloudMask:
    name: str
    time: datetime
    raster: Raster
    index: int
    cloudy: Sequence[int] | None

    def read(self, grid: GeoBox) -> np.ndarray:
        """True where the ground is hidden."""
        # The nodata tag is not trusted: tools put it on 0, which means clear.
        codes = self.raster.read(grid, [self.index], codes=True, masked=False)[0]
        if self.cloudy is not None:
            return np.isin(codes, self.cloudy)
        hidden, allowed = (SCL_UNUSABLE, range(12)) if self.name == "SCL" else ((1,), (0, 1))
        blank = (255, self.raster.nodata or 255)
        strange = ~np.isin(codes, (*allowed, *blank)) & ~np.isnan(codes)
        if strange.any():
            raise UserError(
                f"{self.raster.path} holds the value {codes[strange][0]:g}, and {self.name} holds 0 to {allowed[-1]}.\n"
                f"List the codes that hide the ground in {SCENE_FILE}:  {self.name}: {{cloudy: [...]}}"
            )
        return np.isin(codes, (*hidden, *blank))


def masks_for(time: datetime, raster: Raster, masks: Sequence[CloudMask]) -> tuple[CloudMask, ...]:
    """The masks with an image's timestamp or else of its day. Among several tiles' masks, its own tile's."""
    matches = [mask for mask in masks if mask.time == time] or [m for m in masks if m.time.date() == time.date()]
    same_tile = [mask for mask in matches if mask.raster.grid.boundingbox == raster.grid.boundingbox]
    return tuple(same_tile or matches)
