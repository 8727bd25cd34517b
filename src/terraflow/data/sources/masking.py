"""Which cloud masks belong to which image."""

from collections import defaultdict
from collections.abc import Callable, Collection

from terraflow.data.clouds import CloudMask
from terraflow.data.grid import overlap
from terraflow.data.raster import Raster
from terraflow.data.sensors import QUALITY_BITS
from terraflow.data.sources.image import Name


class Masks:
    def __init__(self, products: Collection[str]) -> None:
        """`products` are those of the images."""
        self._products = products
        self._found: dict[object, list[tuple[Name, CloudMask]]] = defaultdict(list)

    def add(self, name: Name, mask: CloudMask) -> None:
        assert name.time
        # A product's quality bits say nothing of any other image.
        if mask.name in QUALITY_BITS and name.product in self._products:
            self._found[name.time, name.product].append((name, mask))
        else:
            self._found[name.time, *mask.raster.grid.boundingbox].append((name, mask))
            self._found[name.time.date()].append((name, mask))

    def of(self, image: Name, raster: Raster) -> tuple[CloudMask, ...]:
        """Of its day's masks, those that are most plainly its own."""
        if not image.time or not self._found:
            return ()
        matches = (
            self._found.get((image.time, image.product))
            or self._found.get((image.time, *raster.grid.boundingbox))
            or [each for each in self._found.get(image.time.date(), ()) if overlap(each[1].raster.grid, raster.grid)]
        )
        clues: list[Callable[[Name, CloudMask], bool]] = [
            lambda name, _: name.product == image.product,
            lambda name, _: name.time == image.time,
            lambda _, mask: mask.raster.grid.boundingbox == raster.grid.boundingbox,
            lambda _, mask: mask.raster.path.name == raster.path.name,
            lambda name, _: name.chip == image.chip,
            lambda name, _: name.repeat == image.repeat,
        ]
        for clue in clues if len(matches) > 1 else ():
            matches = [match for match in matches if clue(*match)] or matches
        return tuple(mask for _, mask in matches)
