"""Write post-processed copies of a scene's yearly maps, to compare history with."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from terraflow.data.grid import blocks, pixel_size
from terraflow.data.raster_file import OUTPUT_TAG, YEAR_TAG, open_raster
from terraflow.data.years import yearly_path
from terraflow.errors import UserError, listing
from terraflow.mapping.pixel.rules import Rules
from terraflow.mapping.products import Product, planes_of, product_path, products, require_room_for_map
from terraflow.mapping.writing import Piece, write_map
from terraflow.mapping.yearly import YearlyMaps

BLOCK, UNOBSERVED = 256, 65535
UNCLASSIFIED = {"unclassified annual crop": 3100, "unclassified permanent crop": 3200}


class Legacy:
    def __init__(self, maps: YearlyMaps) -> None:
        settings, classes = maps.job.settings, maps.job.engine.classes
        assert settings.legacy
        named = [name.casefold() for name in settings.no_crop]
        no_crop = next(
            (position for position, name in enumerate(classes.names) if name.casefold() in named), classes.masked
        )
        if no_crop is None:
            raise UserError(
                f"`legacy` needs a class for no crop. Name one of {listing(classes.names)}:  no_crop: [...]"
            )
        permanent, fodder = (
            np.isin(range(len(classes.codes)), [classes.position(name, "legacy") for name in names])
            for names in (settings.legacy.permanent, settings.legacy.fodder)
        )
        self.maps, self.rules = maps, Rules(no_crop, permanent, fodder, pixel_size(maps.scene.grid) ** 2)
        self.classes = replace(classes, favour=())
        for shade, (name, code) in enumerate(UNCLASSIFIED.items()):
            self.classes = self.classes.with_class(name, (150 - 50 * shade,) * 3, code)
        base = product_path(maps.base, "legacy")
        self.paths = {year: base if path == maps.base else yearly_path(base, year) for year, path in maps.paths.items()}
        for path in self.paths.values():
            require_room_for_map(path)

    def make(self) -> list[Path]:
        """From the maps' probabilities."""
        grid, mask, yearly = self.maps.scene.grid, self.maps.job.mask, self.maps.job.engine.config.yearly
        rasters = [open_raster(product_path(path, "probabilities")) for path in self.maps.paths.values()]
        # No patch that the sieve removes is longer than this, and its neighbours are judged with as much again.
        rim = min(2 * self.rules.smallest_patch + 1, BLOCK)
        with TemporaryFile(dir=self.maps.base.parent) as file:
            results = np.memmap(file, np.uint16, "w+", shape=(len(rasters), 2, *grid.shape.yx))
            for top, left, block in blocks(grid, BLOCK):
                wider = block.pad(rim)
                chances = np.stack([each.read(wider, range(1, len(each.descriptions) + 1)) for each in rasters])
                masked = np.zeros((len(rasters), *wider.shape.yx), bool)
                if mask:
                    masked = np.reshape(
                        [mask.read(wider, year if yearly else None) for year in self.paths], masked.shape
                    )
                classes, confidence = self.rules.apply(chances, masked)
                planes = np.stack(
                    [np.where(np.isnan(confidence), UNOBSERVED, classes), np.rint(100 * np.nan_to_num(confidence))],
                    axis=1,
                )
                results[..., top : top + block.height, left : left + block.width] = planes[..., rim:-rim, rim:-rim]
            for (year, path), result in zip(self.paths.items(), results, strict=True):
                tags = {OUTPUT_TAG: "legacy map"} | ({YEAR_TAG: str(year)} if yearly else {})
                files = products(self.classes, False, [], tags)
                write_map(path, files, self._pieces(result, files), grid, grid)
        return list(self.paths.values())

    def _pieces(self, result: np.ndarray, files: list[Product]) -> Iterator[Piece]:
        """As probabilities of which only the chosen class has any."""
        for top, left, block in blocks(self.maps.scene.grid, BLOCK):
            classes, confidence = result[:, top : top + block.height, left : left + block.width]
            chosen = classes == np.arange(len(self.classes.codes))[:, None, None]
            chances = np.where(classes == UNOBSERVED, np.nan, chosen * (confidence + 0.1) / 100).astype(np.float32)
            yield top, left, planes_of(files, chances)
