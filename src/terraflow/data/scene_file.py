"""`scene.yaml`: what names cannot say."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from terraflow.data.sensors import Kind, modality_name
from terraflow.settings import Strict, read_yaml

SCENE_FILE = "scene.yaml"


class Stated(Strict):
    """What the user states about one modality. docs/scenes.md explains each key."""

    files: str | None = None
    bands: Annotated[list[str], Field(min_length=1)] | None = None
    kind: Kind | None = None
    nodata: float | None = None
    scale: Annotated[float, Field(gt=0)] | None = None
    offset: float | None = None
    cloudy: list[int] | None = None
    ignore: bool = False


def read_scene_file(folder: Path) -> dict[str, Stated]:
    path = next((path for path in (folder / SCENE_FILE, folder / "scene.yml") if path.exists()), None)
    if path is None:
        return {}
    content = read_yaml(dict[str, Stated | None], path)
    return {modality_name(name): stated or Stated() for name, stated in content.items()}
