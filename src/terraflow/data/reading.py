"""The reading of one window, with all that its acquisitions share."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.clouds import CloudMask, hidden_by
from terraflow.data.raster import Raster, with_nan
from terraflow.data.resampling import Resampler


class Reading:
    def __init__(self, grid: GeoBox, rough: bool = False) -> None:
        self.grid, self._rough = grid, rough
        self.resampler = cache(lambda source: Resampler(source, grid, rough))
        self._stacks: dict[Raster, dict[int, np.ma.MaskedArray]] = {}
        self._hidden: dict[CloudMask, np.ndarray] = {}

    def stored(self, raster: Raster, indexes: Sequence[int], stack: Sequence[int]) -> np.ma.MaskedArray:
        """The raster's own pixels under the window. A stack of dates is decoded once, for all of `stack`."""
        resampler = self.resampler(raster.grid)
        if not stack:
            return raster.fetch(indexes, resampler.window, resampler.shape)
        planes = self._stacks.setdefault(raster, {})
        if not planes.keys() >= set(indexes):
            planes.update(zip(stack, raster.fetch(stack, resampler.window, resampler.shape), strict=True))
        return np.ma.stack([planes[index] for index in indexes])

    def hidden(self, masks: Iterable[CloudMask]) -> np.ndarray:
        hidden = np.zeros(self.grid.shape.yx, bool)
        for mask in masks:
            if (resampler := self.resampler(mask.raster.grid)).window is None:
                continue
            if mask not in self._hidden:
                # The nodata tag is not trusted: tools put it on 0, which means clear.
                codes = resampler(with_nan(self.stored(mask.raster, [mask.index], mask.stack).data), codes=True)[0]
                if self._rough and mask.raster.has_overviews and mask.name == "SCL":
                    # Overviews blur the codes, past their range too.
                    codes = codes.round().clip(0, 11)
                self._hidden[mask] = hidden_by(mask.name, codes, mask.cloudy, mask.raster.path, mask.raster.nodata)
            hidden |= self._hidden[mask]
        return hidden
