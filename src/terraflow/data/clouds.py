"""Cloud masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import overlap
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
    """The masks with an image's timestamp, or else of its day. Of several, those that are most plainly its own."""
    matches = [mask for mask in masks if mask.time.date() == time.date() and overlap(mask.raster.grid, raster.grid)]
    clues: list[Callable[[CloudMask], bool]] = [
        lambda mask: mask.raster.path == raster.path,
        lambda mask: mask.time == time,
        lambda mask: mask.raster.grid.boundingbox == raster.grid.boundingbox,
        lambda mask: mask.raster.path.name == raster.path.name,
    ]
    for clue in clues:
        matches = list(filter(clue, matches)) or matches
    return tuple(matches)
