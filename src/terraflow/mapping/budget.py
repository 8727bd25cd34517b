"""How a memory budget is spent: on the program, on a few tiles, and on decoded pixels that the next tiles share."""

from dataclasses import dataclass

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
BLOCK_PIXELS = 2**21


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

    def blocks(self, tiles: Tiles) -> list[list[Index]]:
        """Stretches of the strips, for a worker to take at once. A tile follows those above and left of it."""
        rows, columns = tiles.shape
        height = max(BLOCK_PIXELS // (self.columns * tiles.side**2), -(-_tallest_block(tiles) // tiles.side), 1)
        return [
            [
                (row, column)
                for row in range(top, min(top + height, rows))
                for column in range(left, min(left + self.columns, columns))
            ]
            for left in range(0, columns, self.columns)
            for top in range(0, rows, height)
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


def _tallest_block(tiles: Tiles) -> int:
    """A worker's block is at least twice as high as the files' own, as those at its edges are decoded twice."""
    return 2 * max((raster.blocks[0] for raster in tiles.scene.rasters if raster.blocks), default=0)
