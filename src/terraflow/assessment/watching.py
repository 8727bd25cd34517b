"""What an evaluation notes on its way, beside its counts: the map's reliability, and places worth showing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np

from terraflow.assessment.comparison import Pairs, View
from terraflow.assessment.picture import Painter, quick_look, ramp
from terraflow.assessment.reliability import Reliability
from terraflow.assessment.report import Row
from terraflow.assessment.tally import Piece
from terraflow.data.grid import overlap, part
from terraflow.data.raster_file import OUTPUT_TAG, RasterFile, open_raster
from terraflow.data.reading import Reading
from terraflow.data.scene import Scene, folder_name
from terraflow.data.sources.description import read_description
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import find_scenes
from terraflow.errors import UserError

EXAMPLES, SIDE, DATES = 4, 192, 6


class Watcher:
    def __init__(self, pairs: Pairs) -> None:
        self.reliability, self._labels = Reliability(), {raster.path: files for raster, files in pairs}
        self._confidence = {path: found for path in self._labels if (found := _confidence_of(path))}
        self._best: list[tuple[int, View]] = []

    def pieces(self, blocks: Iterable[list[View]]) -> Iterator[Piece]:
        for years in blocks:
            for view in years:
                self._note(view)
            yield {view.raster.year: (view.truth, view.mapped) for view in years}

    @property
    def examples(self) -> list[View]:
        return [view for _, view in self._best]

    def row(self, view: View, painter: Painter, scenes: Sequence[Scene]) -> Row:
        first = {}
        if scene := next((each for each in scenes or self._own_scenes(view) if overlap(each.grid, view.grid)), None):
            year = view.raster.year
            layers = {
                name: (layer.during(date(year, 1, 1), date(year, 12, 31)) if year else layer)
                for name, layer in scene.layers.items()
            }
            reading = Reading(view.grid)
            sample = {
                name: layer.thinned(DATES).read(reading, layer.bands)
                for name, layer in layers.items()
                if layer.acquisitions
            }
            first = dict([quick_look(sample)]) if sample else {}
        elif confidence := self._confidence.get(view.raster.path):
            first = {"confidence, from purple at 0 to yellow at 100": ramp(confidence.read(view.grid)[0], 0, 100)}
        panels = painter.panels(view.truth, view.mapped)
        return first | {view.raster.path.name if name == "map" else name: each for name, each in panels.items()}

    def _own_scenes(self, view: View) -> list[Scene]:
        """Labels in a folder that is named as the map lie in its scene."""
        paths = [each.path for each in self._labels[view.raster.path]]
        folders = [path.parent for path in paths if folder_name(path.parent) == view.raster.path.stem]
        with suppress(UserError):
            # A catalogue is searched only for those who ask for its imagery.
            if folders and not read_description(folders[0]).stac:
                return [scene for scene in find_scenes(folders[:1], Selection(labels=paths)) if scene.layers]
        return []

    def _note(self, view: View) -> None:
        scored = ~np.isnan(view.truth + view.mapped)
        if confidence := self._confidence.get(view.raster.path):
            claimed = np.nan_to_num(confidence.read(view.grid)[0][scored]) / 100
            self.reliability.add(claimed, (view.truth == view.mapped)[scored])
        # Edges between labels are worth seeing, and failing those, labels.
        worth = scored * (1 + 100 * (np.abs(np.diff(view.truth, prepend=np.nan)) > 0))
        for axis in (0, 1):
            worth = np.add.reduceat(worth, np.arange(0, worth.shape[axis], SIDE), axis, np.int64)
        top, left = SIDE * np.array(np.unravel_index(worth.argmax(), worth.shape))
        planes = (each[top : top + SIDE, left : left + SIDE].copy() for each in (view.truth, view.mapped))
        if worth.any():
            self._best.append((worth.max(), View(view.raster, part(view.grid, top, left, SIDE, SIDE), *planes)))
            self._best = sorted(self._best, key=lambda pair: -pair[0])[:EXAMPLES]


def _confidence_of(path: Path) -> RasterFile | None:
    companion = path.with_suffix(f".confidence{path.suffix}")
    return raster if companion.exists() and OUTPUT_TAG in (raster := open_raster(companion)).tags else None
