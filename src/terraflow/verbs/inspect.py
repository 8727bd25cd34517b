"""`terraflow inspect`."""

from collections import Counter
from typing import Any

import numpy as np

from terraflow.data.formats import is_table
from terraflow.data.layer import Layer
from terraflow.data.scene import Scene
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import find_scenes
from terraflow.printing import inspection_lines
from terraflow.settings import Config, Settings, read_settings
from terraflow.verbs.arguments import Data, origins_of
from terraflow.verbs.results import Findings


def inspect(data: Data, *, config: Config = None) -> dict[str, Any]:
    """What each scene or table holds, and what of it is left out and why.

    >>> list(terraflow.inspect("scene")["scenes"][0]["modalities"])
    ['S1GRD', 'S2L2A']
    """
    settings, origins = read_settings(config), origins_of(data)
    tables, scenes = ([origin for origin in origins if is_table(origin) == wanted] for wanted in (True, False))
    found = {
        "scenes": [_describe(scene) for scene in scenes and find_scenes(scenes, Selection(description=settings.data))],
        "tables": [_describe_table(table, settings) for table in tables],
    }
    return Findings(found, inspection_lines)


def _describe(scene: Scene) -> dict[str, Any]:
    return {
        "path": str(scene.path),
        "grid": _describe_grid(scene) if scene.layers else None,
        "modalities": {name: _describe_layer(layer) for name, layer in scene.layers.items()},
        "left_out": [{"file": file, "reason": reason} for file, reason in scene.left_out.items()],
        "doubts": [layer.doubt for layer in scene.layers.values() if layer.doubt],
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
        "clear": [round(max(layer.looks[each].clear for each in layer.by_day[day]), 2) for day in layer.dates],
        "acquisitions": len(layer.acquisitions),
        "cloud_masked": sum(bool(acquisition.masks) for acquisition in layer.acquisitions),
        "remarks": [*layer.remarks, *(f"{name} lacks some of the bands" for name in incomplete)],
    }


def _describe_table(source: Any, settings: Settings) -> dict[str, Any]:
    import pandas as pd

    from terraflow.data.tables.table import Table

    table = Table(source, Selection(description=settings.data), settings.table)
    samples, rows_by_day = [], Counter[Any]()
    clear_by_day = {name: Counter[Any]() for name in table.bands.keys() - table.static}
    for rows in table:
        samples.append(rows.keys.filter(["id", "year"]).drop_duplicates())
        days = rows.keys["date"].dt.floor("D")
        rows_by_day.update(days.value_counts().to_dict())
        for name, counts in clear_by_day.items():
            counts.update(days[~np.isnan(rows.values[name][0])].value_counts().to_dict())
    distinct = pd.concat(samples).drop_duplicates()
    modalities = {}
    for name, bands in table.bands.items():
        days = sorted(clear_by_day.get(name, ()))
        modalities[name] = {
            "kind": table.kinds[name],
            "bands": list(bands),
            "dates": [day.date().isoformat() for day in days],
            "clear": [round(clear_by_day[name][day] / rows_by_day[day], 2) for day in days],
            "medians": {band: float(f"{value:.6g}") for band, value in table.looks[name].median.items()},
            "remarks": table.remarks[name],
        }
    return {
        "path": str(table.path),
        "samples": distinct["id"].nunique(),
        "years": sorted(map(int, distinct["year"].unique())) if "year" in distinct else [],
        "columns": table.roles,
        "modalities": modalities,
        "left_out": [{"column": column, "reason": reason} for column, reason in table.left_out.items()],
        "doubts": table.doubts,
    }
