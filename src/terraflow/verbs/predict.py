"""`terraflow predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from terraflow.data.scene import Scene
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.errors import UserError, listing
from terraflow.mapping.blocks import Blocks
from terraflow.mapping.engine import Engine
from terraflow.mapping.products import map_paths, products
from terraflow.mapping.writing import Block, write_map
from terraflow.models.folder import load_model
from terraflow.models.suitability import check_scene
from terraflow.progress import note, progress_bar
from terraflow.schema import AnyPath
from terraflow.settings import Config, read_settings
from terraflow.verbs.arguments import Data, Day, as_date, as_list, origins_of


def predict(
    model: AnyPath,
    data: Data,
    out: AnyPath,
    *,
    probabilities: bool = False,
    start: Day = None,
    end: Day = None,
    parcels: AnyPath | Any = None,
    config: Config = None,
) -> list[Path]:
    """Map each scene, and return the maps' paths. `out` is a `.tif` for one scene, or a folder."""
    settings, origins, loaded = read_settings(config), origins_of(data), load_model(Path(model))
    if unused := sorted(settings.model_fields_set - {"precision", "data", "table", "labels"}):
        note(f"These settings are for training, and the model has its own: {listing(unused)}")
    period = as_date(start, "--start"), as_date(end, "--end")
    scenes = open_scenes(origins, Selection(*period, loaded.config.modalities, description=settings.data))
    paths = map_paths(Path(out), [scene.name for scene in scenes])
    cautions = [check_scene(scene, loaded.config) for scene in scenes]
    for scene, reasons in zip(scenes, cautions, strict=True):
        if reasons:
            note(f"Expect a worse map of {scene.path}. {' '.join(reasons)}")
    shapes = None if parcels is None else _open_parcels(as_list(parcels)[0], scenes)

    engine = Engine(loaded, exact=settings.precision == "float32")
    all_blocks = [Blocks(engine, scene) for scene in scenes]
    with progress_bar() as bar:
        task = bar.add_task("Mapping", total=sum(len(blocks.indexes) for blocks in all_blocks))

        def computed(blocks: Blocks) -> Iterator[Block]:
            seen = False
            for index in blocks.indexes:
                yield *blocks.corner(index), (block := blocks[index])
                seen = seen or not np.isnan(block[0]).all()
                bar.advance(task)
            if not seen:
                note(f"{blocks.scene.path} has no clear pixel, so its map is all nodata.")

        for path, blocks, reasons in zip(paths, all_blocks, cautions, strict=True):
            files = products(loaded.config, probabilities, reasons)
            write_map(path, files, computed(blocks), blocks.grid, blocks.scene.grid, shapes)
    return paths


def _open_parcels(source: Any, scenes: Sequence[Scene]) -> Any:
    from terraflow.data.shapes import name_of, read_shapes, shapes_under

    shapes = read_shapes(source)
    if not any(shapes_under(shapes.geometry, scene.grid)[0].size for scene in scenes):
        places = listing((scene.path for scene in scenes), 3)
        raise UserError(f"No parcel of {name_of(source)} lies in {places}. Check that its CRS is right.")
    return shapes
