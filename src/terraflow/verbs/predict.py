"""`terraflow predict`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from terraflow.data.scene import Scene
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.errors import UserError, listing
from terraflow.mapping.blocks import Blocks
from terraflow.mapping.engine import Engine
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.mapping.pixel.job import PixelJob
from terraflow.mapping.pixel.scenes import plan_maps
from terraflow.mapping.products import image_products, map_paths
from terraflow.mapping.writing import computed, write_map
from terraflow.models.folder import Model, PixelModel, load_model
from terraflow.models.suitability import check_scene
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import FOR_PREDICTION, Config, MaskSettings, Settings, read_settings
from terraflow.verbs.arguments import (
    Data,
    Day,
    as_date,
    as_history,
    as_list,
    as_mask,
    before_event,
    only_table,
    origins_of,
    refuse_options,
)


def predict(
    model: AnyPath,
    data: Data,
    out: AnyPath,
    *,
    probabilities: bool = False,
    history: AnyPath | Any = None,
    event_date: Day = None,
    start: Day = None,
    end: Day = None,
    mask: AnyPath | None = None,
    parcels: AnyPath | Any = None,
    config: Config = None,
) -> list[Path]:
    """Map each scene, or answer for a table, and return the paths. `out` is a `.tif` for one scene, or a folder.

    A model that learned from labels with years maps year after year. `history` is then `own`, `none`, or earlier maps.
    """
    settings, origins, loaded = read_settings(config), origins_of(data), load_model(Path(model))
    if unused := sorted(settings.model_fields_set - FOR_PREDICTION):
        note(f"These settings are for training, and the model has its own: {listing(unused)}")
    selection = Selection(
        as_date(start, "--start"), as_date(end, "--end"), loaded.config.modalities, description=settings.data
    )
    selection = before_event(selection, loaded.config.task == "risk", event_date)
    if loaded.config.task != "classify":
        refuse_options("a map of values or risk", parcels=parcels, legacy=settings.legacy)
        if probabilities:
            note("--probabilities is for classes, and adds nothing to a map of values or risk.")
    if isinstance(loaded, Model):
        refuse_options("an image model", history=as_history(history), mask=mask, legacy=settings.legacy)
        selection = replace(selection, dates=loaded.config.dates, shuffle_dates=loaded.config.shuffle_dates)
    elif (table := only_table(origins)) is not None:
        refuse_options("a table", parcels=parcels, legacy=settings.legacy)
        return _answer_table(loaded, table, selection, settings, history, mask, Path(out), probabilities)
    scenes = open_scenes(origins, selection)
    paths = map_paths(Path(out), [scene.name for scene in scenes])
    shapes = None if parcels is None else _open_parcels(as_list(parcels)[0], scenes)
    if isinstance(loaded, Model):
        return _map_images(loaded, scenes, paths, settings, probabilities, shapes)
    pixels = sum(scene.grid.height * scene.grid.width for scene in scenes)
    return _map_pixels(_pixel_job(loaded, settings, history, mask, pixels), scenes, paths, probabilities, shapes)


def _map_images(
    model: Model, scenes: Sequence[Scene], paths: list[Path], settings: Settings, probabilities: bool, parcels: Any
) -> list[Path]:
    cautions = [check_scene(scene, model.config) for scene in scenes]
    for path, reasons in zip(paths, cautions, strict=True):
        if reasons:
            note(f"Expect less of {path}. {' '.join(reasons)}")
    engine = Engine(model, exact=settings.precision == "float32")
    for path, scene, reasons in zip(paths, scenes, cautions, strict=True):
        blocks, files = Blocks(engine, scene), image_products(model.config, probabilities, reasons)
        write_map(path, files, computed(blocks, path), blocks.grid, scene.grid, parcels)
    return paths


def _map_pixels(
    job: PixelJob, scenes: Sequence[Scene], paths: list[Path], probabilities: bool, parcels: Any
) -> list[Path]:
    plans = [plan_maps(job, scene, path) for scene, path in zip(scenes, paths, strict=True)]
    copies = []
    if job.settings.legacy:
        from terraflow.mapping.pixel.legacy import Legacy

        copies = [Legacy(maps) for maps in plans]
    made = [path for maps in plans for path in maps.make(probabilities or bool(copies), parcels)]
    return made + [path for legacy in copies for path in legacy.make()]


def _answer_table(
    model: PixelModel,
    source: Any,
    selection: Selection,
    settings: Settings,
    history: Any,
    mask: AnyPath | None,
    out: Path,
    probabilities: bool,
) -> list[Path]:
    from terraflow.data.tables.answers import require_room_for_answers
    from terraflow.data.tables.samples import Samples
    from terraflow.data.tables.table import open_table
    from terraflow.mapping.pixel.tables import answer_table

    require_room_for_answers(out)
    table = open_table(source, selection, settings.table)
    samples = Samples(table, model.config.season if model.config.yearly else None)
    job = _pixel_job(model, settings, history, mask, len(samples.frame), has_column="mask" in table.roles)
    answer_table(job, samples, out, probabilities)
    return [out]


def _pixel_job(
    model: PixelModel, settings: Settings, history: Any, mask: AnyPath | None, pixels: int, has_column: bool = False
) -> PixelJob:
    """The mask is treated as in training, unless the config says otherwise."""
    trained = model.config.mask
    treated = (trained or MaskSettings()).model_copy(update=settings.mask.model_dump(exclude_unset=True))
    if trained and mask is None and not has_column:
        note(
            "The model learned with a mask, and none is given: it will put a crop on ground that the mask would cover."
        )
    engine = PixelEngine(model, settings.precision == "float32", treated if mask or has_column else None, pixels)
    return PixelJob(engine, settings, as_history(history), as_mask(mask, treated.codes), treated.codes)


def _open_parcels(source: Any, scenes: Sequence[Scene]) -> Any:
    from terraflow.data.shapes import name_of, read_shapes, shapes_under

    shapes = read_shapes(source)
    if not any(shapes_under(shapes.geometry, scene.grid)[0].size for scene in scenes):
        places = listing((scene.path for scene in scenes), 3)
        raise UserError(f"No parcel of {name_of(source)} lies in {places}. Check that its CRS is right.")
    return shapes
