"""Make a map tile by tile, within a budget and from where an earlier run stopped; or say what that would take."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

from odc.geo.geobox import GeoBox

from terraflow.data.grid import footprint, pixel_size
from terraflow.data.layer import evenly
from terraflow.data.object_store import have_changed
from terraflow.data.raster import Raster
from terraflow.data.stand_ins import shown
from terraflow.errors import UserError
from terraflow.fingerprint import fingerprint
from terraflow.mapping.budget import Budget
from terraflow.mapping.journal import Journal, journal_folder
from terraflow.mapping.products import Product, product_path
from terraflow.mapping.tiles import Index, Tiles
from terraflow.mapping.workers import Workers, here
from terraflow.mapping.writing import write_map
from terraflow.progress import area_progress, note

TIMED_PLACES, TIMED_TILES = 3, 6


@dataclass(frozen=True)
class Mapper:
    memory: int | None  # for each process
    workers: Workers
    parcels: Any

    def make(self, tiles: Tiles, path: Path, products: Sequence[Product], final: GeoBox) -> None:
        """The files lie on the grid `final`."""
        budget, rasters = Budget.of(tiles, self.memory), tiles.scene.rasters
        # Only reading all of an object could tell whether it has changed, so its map is never resumed.
        stored = all(raster.stored for raster in rasters)
        version = tiles.version() if stored else uuid4()
        run = fingerprint(version, [(each.kind, each.bands) for each in products], metadata.version("terraflow-eo"))
        with journal_folder(path, run) as folder:
            journal = Journal(folder, tiles, products)
            if (
                journal.is_whole
                and self.parcels is None
                and all(product_path(path, each.kind).exists() for each in products)
            ):
                note(f"Kept {path}, which the stopped run had finished.")
                return
            self._fill(journal, budget, path)
            if stored and (tiles.version() != version or have_changed(raster.path for raster in rasters)):
                raise UserError(f"The inputs of {path} changed while it was made. Run again when they are complete.")
            if not next(journal.pieces(), None):
                note(f"The scene of {path} has no clear pixel, so its map is all nodata.")
            write_map(path, products, journal.pieces(), tiles.grid, final, self.parcels, folder)
            journal.close()

    def _fill(self, journal: Journal, budget: Budget, path: Path) -> None:
        tiles = journal.tiles
        total = tiles.shape[0] * tiles.shape[1]
        # Starting a worker on one tile takes longer than the tile.
        workers = self.workers if total > 1 else here
        planned = budget.strips(tiles) if workers is here else budget.blocks(tiles)
        blocks = [left for block in planned if (left := [each for each in block if not journal.has(each)])]
        indexes = list(chain(*blocks))
        if len(indexes) < total:
            note(f"Resuming {path}: {total - len(indexes):,} of {total:,} tiles are finished.")
        km2 = _km2(tiles) / total
        with (
            area_progress(path.name, km2 * len(indexes)) as advance,
            closing(workers(tiles, blocks, budget.cache)) as sums,
        ):
            for index, own in zip(indexes, sums, strict=True):
                try:
                    journal.add(index, own)
                except OSError as error:
                    raise UserError(
                        f"{path} could not be written ({error.strerror}). Make room on its disk: what is finished is "
                        "kept, and the same command resumes."
                    ) from error
                advance(km2)

    def estimate(self, tiles: Tiles, path: Path) -> dict[str, Any]:
        """The time is that of a few tiles from all over the map, in this process."""
        budget = Budget.of(tiles, self.memory)
        indexes = list(chain(*budget.strips(tiles)))
        wanted = [index for index in indexes if tiles.scene.wanted(tiles.grid_of(index)).any()]
        runs = [wanted[start:][: 1 + TIMED_TILES] for start in evenly(len(wanted), TIMED_PLACES)]
        seconds = pixels = 0.0
        for run in runs:
            # The first tile fills the cache, and compiles the engine. Alone, it is timed at its second turn.
            run = run * 2 if len(run) == 1 else run
            with closing(tiles.block(run, budget.cache)) as sums:
                times = [time.perf_counter() for _ in sums]
            seconds += times[-1] - times[0]
            pixels += _pixels(tiles, run[1:])
        share = _pixels(tiles, wanted) / (tiles.grid.height * tiles.grid.width)
        return {
            "map": shown(path),
            "km2": share * _km2(tiles),
            "seconds": seconds * _pixels(tiles, wanted) / max(pixels, 1),
            "memory": budget.peak,
            "bytes_to_read": round(share * sum(_bytes_under(raster, tiles.grid) for raster in tiles.scene.rasters)),
        }


def _km2(tiles: Tiles) -> float:
    return tiles.grid.height * tiles.grid.width * pixel_size(tiles.grid) ** 2 / 1e6


def _pixels(tiles: Tiles, indexes: Sequence[Index]) -> int:
    return sum(math.prod(tiles.grid_of(index).shape.yx) for index in indexes)


def _bytes_under(raster: Raster, grid: GeoBox) -> float:
    whole = raster.grid.extent
    return float(raster.stored_bytes * footprint(grid, raster.grid).intersection(whole).area / whole.area)
