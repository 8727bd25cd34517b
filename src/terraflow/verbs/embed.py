"""`terraflow embed`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from terraflow.data.raster_file import OUTPUT_TAG
from terraflow.data.scene import Scene
from terraflow.data.season import dekads, years_without_labels
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.data.stand_ins import is_remote
from terraflow.errors import UserError, listing
from terraflow.fingerprint import digest
from terraflow.mapping.features import FeatureTiles
from terraflow.mapping.journal import forget
from terraflow.mapping.making import Mapper
from terraflow.mapping.products import EMBEDDING, Product
from terraflow.mapping.workers import here
from terraflow.models.embedders import Patches, Pixels, Samples
from terraflow.models.encoder import find_model
from terraflow.models.folder import Model, PixelModel
from terraflow.models.foundation import Foundation
from terraflow.models.pretrained import Pretrained, from_model
from terraflow.models.suitability import check_scene, check_table
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Config, Settings, read_settings
from terraflow.verbs.arguments import Data, Day, as_date, as_memory, as_model, only_table, origins_of, refuse_options
from terraflow.verbs.predict import scenes_and_paths
from terraflow.verbs.results import in_memory

TERRAMIND_METRES = 10

Loaded = Model | PixelModel | Foundation | Pretrained


def embed(
    model: AnyPath,
    data: Data,
    out: AnyPath | None = None,
    *,
    per_pixel: bool = False,
    start: Day = None,
    end: Day = None,
    area: AnyPath | Any = None,
    memory: str | int | None = None,
    config: Config = None,
) -> Any:
    """Write what a model sees in each patch, pixel or sample of a series, and return the paths.

    Without `out`, it returns an xarray Dataset, or for a table a DataFrame.

    >>> terraflow.embed("model", "scene").embedding.sizes["feature"]
    192
    """
    if out is None:
        options: dict[str, Any] = {"start": start, "end": end, "area": area, "memory": memory, "config": config}
        return in_memory(lambda path: embed(model, data, path, per_pixel=per_pixel, **options), data)
    if is_remote(out := Path(out)):
        raise UserError("Embeddings are written to a local path. Give one as --out.")
    settings, origins = read_settings(config), origins_of(data)
    loaded = find_model(as_model(model) if is_remote(Path(model)) else model)
    known = loaded.modalities if isinstance(loaded, Pretrained) else loaded.config.modalities
    dates = loaded.config.dates if isinstance(loaded, Model) else None
    selection = Selection(
        as_date(start, "--start"), as_date(end, "--end"), known, description=settings.data, dates=dates
    )
    if isinstance(loaded, PixelModel) and (table := only_table(origins)) is not None:
        refuse_options("a table", area=area)
        return [_embed_table(loaded, table, selection, settings, out)]

    found = open_scenes(origins, selection)
    if (as_zarr := out.suffix.lower() == ".zarr") and len(found) > 1:
        raise UserError(f"--out {out} is one store, and there are {len(found)} scenes. Give a folder, for GeoTIFFs.")
    scenes, paths = scenes_and_paths(found, area, out.with_name(f".{out.stem}.tif") if as_zarr else out, EMBEDDING)
    finals = [path.with_name(path.stem[1:] + out.suffix) if as_zarr else path for path in paths]
    _require_room_for_stores(finals * as_zarr)
    plans, mapper = (
        [_tiles(loaded, model, scene, per_pixel) for scene in scenes],
        Mapper(as_memory(memory, settings), here, None),
    )
    for tiles, path, final in zip(plans, paths, finals, strict=True):
        product = Product(
            "map", "float32", np.nan, _names(tiles.planes - 1), lambda features: features, tags={OUTPUT_TAG: EMBEDDING}
        )
        mapper.make(tiles, path, [product], tiles.grid)
        if as_zarr:
            from terraflow.data.arrays import copy_to_zarr

            copy_to_zarr(path, final)
            path.unlink()
    for path in paths:
        forget(path)
    return finals


def _tiles(loaded: Loaded, name: AnyPath, scene: Scene, per_pixel: bool) -> FeatureTiles:
    embedder: Patches | Pixels | Samples
    year, metres = 0, TERRAMIND_METRES if isinstance(loaded, Pretrained) else loaded.config.pixel_size
    if isinstance(loaded, PixelModel):
        embedder = Samples(loaded)
    elif not per_pixel:
        weights = loaded if isinstance(loaded, Pretrained) else from_model(loaded, str(name))
        known = {name: weights.modalities[name].bands for name in scene.layers}
        own = {
            name: tuple(band for band in bands if band in scene.layers[name].bands) or bands
            for name, bands in known.items()
        }
        embedder = Patches(
            weights, known if isinstance(loaded, Model) else own, loaded if isinstance(loaded, Model) else None
        )
        if own != known and not isinstance(loaded, Model):
            note(f"{scene.path} lacks some of the bands that the weights know, which count as their means.")
    elif isinstance(loaded, Model) and loaded.config.slots:
        embedder = Pixels(loaded)
    else:
        raise UserError(f"{name} has no path at full resolution, which `train` adds. Leave out --per-pixel.")
    if isinstance(loaded, Foundation) and (absent := loaded.config.modalities.keys() - scene.layers.keys()):
        note(f"The features of {scene.path} are without {listing(sorted(absent))}. Compare them only with such ones.")
    if cautions := check_scene(scene, loaded.config if isinstance(loaded, Model) else embedder.config):
        note(f"Expect less of the features of {scene.path}. {' '.join(cautions)}")
    if isinstance(loaded, Model | PixelModel) and (season := loaded.config.season):
        times = dekads(scene.dates)
        year = int(years_without_labels(season, times[:1], times[-1:], scene.path)[0])
    version = digest(*(each.detach().contiguous().numpy() for each in embedder.network.parameters()))
    return FeatureTiles(embedder, version, scene, metres, year)


def _embed_table(model: PixelModel, source: Any, selection: Selection, settings: Settings, out: Path) -> Path:
    import pandas as pd

    from terraflow.data.tables.answers import require_room_for_answers, write_answers
    from terraflow.data.tables.samples import Samples as Rows
    from terraflow.data.tables.table import open_table
    from terraflow.models.pixel.tabular import series_of_samples, years_of_samples

    require_room_for_answers(out, _names(1)[0])
    config = model.config
    rows = Rows(open_table(source, selection, settings.table), config.season if config.yearly else None)
    if cautions := check_table(rows.table, config):
        note(f"Expect less of the features of {rows.table.path}. {' '.join(cautions)}")
    features = Samples(model)(series_of_samples(rows, config.modalities, config.season, years_of_samples(rows, config)))
    write_answers(rows.frame[rows.keys].join(pd.DataFrame(features.T, rows.frame.index, _names(len(features)))), out)
    return out


def _names(count: int) -> tuple[str, ...]:
    return tuple(f"feature.{number}" for number in range(count))


def _require_room_for_stores(paths: Sequence[Path]) -> None:
    for path in filter(Path.exists, paths):
        from terraflow.data.arrays import is_our_zarr

        if not is_our_zarr(path):
            raise UserError(f"{path} is not an embedding that terraflow wrote. Choose another --out, or remove it.")
