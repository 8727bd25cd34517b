"""An image model's map of a scene."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terraflow.data.scene import Scene
from terraflow.mapping.engine import Engine
from terraflow.mapping.making import Mapper
from terraflow.mapping.products import image_products
from terraflow.mapping.windows import WindowTiles
from terraflow.models.suitability import check_scene
from terraflow.progress import note


@dataclass(frozen=True)
class ImageMap:
    """Checked, and ready to be made."""

    tiles: WindowTiles
    path: Path
    cautions: list[str]

    def make(self, mapper: Mapper, probabilities: bool) -> list[Path]:
        files = image_products(self.tiles.config, probabilities, self.cautions)
        mapper.make(self.tiles, self.path, files, self.tiles.scene.grid)
        return [self.path]

    def estimates(self, mapper: Mapper) -> list[dict[str, Any]]:
        return [mapper.estimate(self.tiles, self.path)]


def plan_map(engine: Engine, scene: Scene, path: Path) -> ImageMap:
    if cautions := check_scene(scene, engine.config):
        note(f"Expect less of {path}. {' '.join(cautions)}")
    return ImageMap(WindowTiles(engine, scene), path, cautions)
