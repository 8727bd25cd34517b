"""`terraflow inspect`."""

from typing import Any

from terraflow.data.folder import open_scene
from terraflow.data.layer import Layer
from terraflow.data.scene import Scene
from terraflow.data.survey import Selection
from terraflow.verbs.arguments import Paths, scene_folders


def inspect(data: Paths) -> dict[str, Any]:
    """What each scene holds, and which of its files are left out and why."""
    return {"scenes": [_describe(open_scene(folder, Selection())) for folder in scene_folders(data)]}


def _describe(scene: Scene) -> dict[str, Any]:
    return {
        "path": str(scene.folder),
        "grid": _describe_grid(scene) if scene.layers else None,
        "modalities": {name: _describe_layer(layer) for name, layer in scene.layers.items()},
        "left_out": [{"file": file, "reason": reason} for file, reason in scene.left_out.items()],
    }


def _describe_grid(scene: Scene) -> dict[str, Any]:
    grid = scene.grid
    assert grid.crs
    crs = f"EPSG:{grid.crs.epsg}" if grid.crs.epsg else grid.crs.proj.name
    return {"crs": crs, "height": grid.height, "width": grid.width, "bounds": list(grid.boundingbox)}


def _describe_layer(layer: Layer) -> dict[str, Any]:
    incomplete = [each.sources[0].raster.path.name for each in layer.acquisitions if len(each.bands) < len(layer.bands)]
    return {
        "kind": layer.kind,
        "bands": list(layer.bands),
        "pixel_size": round(layer.pixel_size, 2),
        "dates": [day.isoformat() for day in layer.dates],
        "acquisitions": len(layer.acquisitions),
        "cloud_masked": sum(bool(acquisition.masks) for acquisition in layer.acquisitions),
        "remarks": [*layer.remarks, *(f"{name} lacks some of the bands" for name in incomplete)],
    }
