"""`scene.yaml`, together with the config's `data`."""

from pathlib import Path

from terraflow.data.sensors import modality_name
from terraflow.schema import read_yaml
from terraflow.stated import SCENE_FILE, Description, Stated

SCENE_FILES = (SCENE_FILE, "scene.yml")


def read_description(folder: Path | None) -> Description:
    path = next((folder / name for name in SCENE_FILES if folder and (folder / name).exists()), None)
    return read_yaml(Description, path) if path else Description()


def statements(*descriptions: Description) -> dict[str, Stated]:
    """By modality. A later description's keys win."""
    merged: dict[str, Stated] = {}
    for description in descriptions:
        for name, stated in (description.model_extra or {}).items():
            earlier = merged.get(modality_name(name), Stated())
            merged[modality_name(name)] = earlier.model_copy(update=(stated or Stated()).model_dump(exclude_unset=True))
    return merged
