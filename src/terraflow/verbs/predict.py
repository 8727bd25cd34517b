"""`terraflow predict`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from terraflow.data.folder import open_scenes
from terraflow.data.scene import folder_name
from terraflow.data.survey import Selection
from terraflow.errors import listing
from terraflow.mapping.blocks import Blocks
from terraflow.mapping.engine import Engine
from terraflow.mapping.products import map_paths, products
from terraflow.mapping.writing import Block, write_map
from terraflow.models.folder import load_model
from terraflow.models.suitability import check_scene
from terraflow.progress import note, progress_bar
from terraflow.settings import AnyPath, Config, read_settings
from terraflow.verbs.arguments import Day, Paths, as_date, scene_folders


def predict(
    model: AnyPath,
    data: Paths,
    out: AnyPath,
    *,
    probabilities: bool = False,
    start: Day = None,
    end: Day = None,
    config: Config = None,
) -> list[Path]:
    """Map each scene, and return the maps' paths. `out` is a `.tif` for one scene, or a folder."""
    settings, folders, loaded = read_settings(config), scene_folders(data), load_model(Path(model))
    if unused := sorted(settings.model_fields_set - {"precision"}):
        note(f"These settings are for training, and the model has its own: {listing(unused)}")
    paths = map_paths(Path(out), [folder_name(folder) for folder in folders])
    scenes = open_scenes(folders, Selection(as_date(start, "--start"), as_date(end, "--end"), loaded.config.modalities))
    for scene in scenes:
        check_scene(scene, loaded.config)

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
                note(f"{blocks.scene.folder} has no clear pixel, so its map is all nodata.")

        for path, blocks in zip(paths, all_blocks, strict=True):
            write_map(path, products(loaded.config, probabilities), computed(blocks), blocks.grid, blocks.scene.grid)
    return paths
