"""How a memory budget is spent: on the program, on a few tiles, and on decoded pixels that the next tiles share."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from terraflow.data.grid import pixel_size
from terraflow.data.raster import Raster
from terraflow.errors import UserError
from terraflow.mapping.tiles import Index, Tiles
from terraflow.settings import DEFAULT_MEMORY

# Measured: Python with its libraries and an engine's buffers, and the copies of the weights while it is compiled.
PROGRAM_BYTES, COPIES_OF_WEIGHTS = 950 * 10**6, 4
# One is being read, one waits, and one is computed, which takes about as much again.
TILES_AT_ONCE = 4
LEAST_CACHE = 32 * 10**6
# What the cache holds is fragmented, and open files have buffers beside it.
CACHE_SHARE = 0.7
BLOCK_PIXELS, BLOCK_BYTES = 2**21, 48 * 10**6


@dataclass(frozen=True)
class Budget:
    """The map is walked in strips of `columns` tiles, each from top to bottom: as wide as the cache can follow."""

    peak: int
    cache: int
    columns: int

    @classmethod
    def of(cls, tiles: Tiles, memory: int | None) -> "Budget":
        """Without a stated budget it is the default one, or what the job needs if that is more."""
        side = tiles.side + tiles.reach
        tile = min(side, tiles.grid.height) * min(side, tiles.grid.width) * tiles.bytes_per_pixel
        fixed = PROGRAM_BYTES + COPIES_OF_WEIGHTS * tiles.engine.weight_bytes + TILES_AT_ONCE * tile
        least = fixed + round(LEAST_CACHE / CACHE_SHARE)
        if memory is not None and memory < least:
            raise UserError(
                f"Mapping {tiles.scene.path} with this model takes at least {np.ceil(least / 1e8) / 10:g}GB of memory. "
                "Give a larger --memory, or fewer dates with --start and --end."
            )
        room = max(CACHE_SHARE * ((memory or DEFAULT_MEMORY) - fixed), LEAST_CACHE)
        needs = _decoded_bytes(tiles, np.arange(1, tiles.shape[1] + 1))
        # If not even one column fits, blocks are decoded again whatever the order, and least so in whole rows.
        strips = -(-len(needs) // (int((needs <= room).sum()) or len(needs)))
        columns = -(-len(needs) // strips)
        cache = round(np.clip(1.1 * needs[columns - 1], LEAST_CACHE, room))
        return cls(fixed + round(cache / CACHE_SHARE), cache, columns)

    def strips(self, tiles: Tiles) -> list[list[Index]]:
        return _rectangles(tiles, tiles.shape[0], self.columns)

    def blocks(self, tiles: Tiles) -> list[list[Index]]:
        """Squares for a worker to take at once, and to send back at once."""
        pixels = min(BLOCK_PIXELS, BLOCK_BYTES // (4 * tiles.planes))
        side = max(math.isqrt(pixels) // tiles.side, 1)
        return _rectangles(tiles, side, min(side, self.columns))


def _rectangles(tiles: Tiles, height: int, width: int) -> list[list[Index]]:
    """In this order a tile follows those above and left of it."""
    rows, columns = tiles.shape
    return [
        list(product(range(top, min(top + height, rows)), range(left, min(left + width, columns))))
        for top, left in product(range(0, rows, height), range(0, columns, width))
    ]


def _decoded_bytes(tiles: Tiles, columns: np.ndarray) -> np.ndarray:
    """The size of the files' blocks under one row of so many tiles."""
    total, metres = np.zeros(len(columns)), pixel_size(tiles.grid)
    for raster in tiles.scene.rasters:
        if raster.blocks:
            scale, (height, width) = metres / pixel_size(raster.grid), raster.blocks
            down = _blocks_under(scale * (tiles.side + tiles.reach), height, raster.grid.height)
            across = _blocks_under(scale * (columns * tiles.side + tiles.reach), width, raster.grid.width)
            total += down * across * raster.bytes_per_pixel * _share(raster, tiles)
    return total


def _share(raster: Raster, tiles: Tiles) -> float:
    """Of several files one below the other, only one lies under a row of tiles."""
    return min(raster.grid.height * pixel_size(raster.grid) / (tiles.grid.height * pixel_size(tiles.grid)), 1)


def _blocks_under(span: float | np.ndarray, block: int, length: int) -> np.ndarray:
    return np.asarray(block * np.minimum(np.ceil(span / block) + 1, -(-length // block)))
