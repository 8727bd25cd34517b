"""The unit of a map's work. Its size follows from the model and the scene alone, so every budget gives the same map."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import part
from terraflow.data.open_files import kept_open
from terraflow.data.scene import Scene
from terraflow.parallel import ahead

Index = tuple[int, int]
# By plane, row and column: weights, then the weighted answers. They may reach into the next tiles. None is nothing.
Sums = np.ndarray | None
Results = Generator[Sums, None, None]


class Tiles(ABC):
    """A tile's sums are a pure function of the model, the scene and its index."""

    engine: Any  # it travels to other processes on its own, once
    scene: Scene
    grid: GeoBox
    side: int
    planes: int  # of its sums
    reach: int = 0  # of a tile into the next
    bytes_per_pixel: int  # of a tile that is being worked on

    @abstractmethod
    def read(self, index: Index) -> Any:
        """What `compute` needs, or None if there is nothing to map."""

    @abstractmethod
    def compute(self, index: Index, content: Any) -> Sums: ...

    def version(self) -> object:
        """Something that changes when the map would."""
        return self.engine.version, self.scene.version(), tuple(self.grid.affine), self.grid.shape

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.grid.height // self.side), -(-self.grid.width // self.side)

    def corner(self, index: Index) -> tuple[int, int]:
        return index[0] * self.side, index[1] * self.side

    def grid_of(self, index: Index) -> GeoBox:
        return part(self.grid, *self.corner(index), self.side, self.side)

    def block(self, indexes: Sequence[Index], cache: int) -> Results:
        """These tiles in turn. Reading, computing and whatever the caller does overlap."""

        def contents() -> Generator[Any, None, None]:
            with kept_open(cache):
                yield from map(self.read, indexes)

        def sums() -> Results:
            with closing(ahead(contents())) as read:
                for index, content in zip(indexes, read, strict=True):
                    yield None if content is None else self.compute(index, content)

        return ahead(sums())
