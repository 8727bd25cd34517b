"""`terraflow predict`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from terraflow.data.object_store import destination, publish
from terraflow.data.scene import Scene
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.data.stand_ins import address_of, is_remote
from terraflow.data.zones import by_zone, within
from terraflow.errors import UserError, listing
from terraflow.mapping.engine import Engine
from terraflow.mapping.image import ImageMap, plan_map
from terraflow.mapping.job import YearlyJob
from terraflow.mapping.journal import forget
from terraflow.mapping.making import Mapper
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.mapping.products import map_paths
from terraflow.mapping.workers import here, workers_for
from terraflow.mapping.yearly import YearlyMaps, plan_maps
from terraflow.models.folder import Model, PixelModel, load_model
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
    as_memory,
    as_model,
    before_event,
    only_table,
    origins_of,
    refuse_options,
)
from terraflow.verbs.results import in_memory

Maps = ImageMap | YearlyMaps


def predict(
    model: AnyPath,
    data: Data,
    out: AnyPath | None = None,
    *,
    probabilities: bool = False,
    history: AnyPath | Any = None,
    event_date: Day = None,
    start: Day = None,
    end: Day = None,
    mask: AnyPath | None = None,
    parcels: AnyPath | Any = None,
    area: AnyPath | Any = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    config: Config = None,
) -> Any:
    """Map each scene, or answer for a table, and return the paths. `out` is a `.tif` for one scene, or a folder.

    A model that learned from labels with years maps year after year. `history` is then `own`, `none`, or earlier maps.
    After a kill, the same call resumes. A `dry_run` writes nothing, and returns a dictionary of estimates for each map.

    Without `out`, it returns an xarray Dataset with the scene's CRS, those of several scenes by name, or a DataFrame.

    >>> [path.name for path in terraflow.predict("model", "scene", "map.tif")]
    ['map.tif']
    >>> result = terraflow.predict("model", "scene")
    >>> list(result), result.odc.crs.epsg
    (['map', 'confidence'], 32633)
    """
    if out is None:
        options = {name: value for name, value in locals().items() if name != "out"}
        refuse_options("a result in memory", parcels=parcels, dry_run=dry_run)
        return in_memory(lambda path: predict(out=path, **options), data)
    settings, origins, loaded = read_settings(config), origins_of(data), load_model(as_model(model))
    if unused := sorted(settings.model_fields_set - FOR_PREDICTION):
        note(f"These settings are for training, and the model has its own: {listing(unused)}")
    budget = as_memory(memory, settings)
    selection = Selection(
        as_date(start, "--start"), as_date(end, "--end"), loaded.config.modalities, description=settings.data
    )
    selection = before_event(selection, loaded.config.task == "risk", event_date)
    if loaded.config.task != "classify":
        refuse_options("a map of values or risk", parcels=parcels, legacy=settings.legacy)
        if probabilities:
            note("--probabilities is for classes, and adds nothing to a map of values or risk.")

    target = destination(Path(out)) if is_remote(Path(out)) else Path(out)
    if isinstance(loaded, PixelModel) and (table := only_table(origins)) is not None:
        refuse_options(
            "a table", parcels=parcels, legacy=settings.legacy, area=area, scheduler=scheduler, dry_run=dry_run
        )
        made = _answer_table(loaded, table, selection, settings, history, mask, target, probabilities)
    else:
        if isinstance(loaded, Model):
            refuse_options("an image model", mask=mask, legacy=settings.legacy)
            if not loaded.config.yearly:
                refuse_options("a model that learned without years", history=as_history(history))
            selection = replace(selection, dates=loaded.config.dates, shuffle_dates=loaded.config.shuffle_dates)
        scenes, paths = scenes_and_paths(open_scenes(origins, selection), area, target)
        shapes = None if parcels is None else _open_parcels(as_list(parcels)[0], scenes)
        plans = _plans(loaded, scenes, paths, settings, history, mask)
        if dry_run:
            return [each for maps in plans for each in maps.estimates(Mapper(budget, here, shapes))]
        with workers_for(scheduler, settings.gpus or 1) as workers:
            made = _make(plans, Mapper(budget, workers, shapes), settings, probabilities)
    for path in made:
        forget(path)
    return [address_of(path) for path in made] if is_remote(Path(out)) else made


def scenes_and_paths(
    scenes: Sequence[Scene], area: Any, out: Path, kind: str = "map"
) -> tuple[list[Scene], list[Path]]:
    if area is not None:
        from terraflow.data.area import open_area

        polygons = open_area(as_list(area)[0])
        confined = {scene.path: within(scene, polygons) for scene in scenes}
        outside, scenes = [path for path, own in confined.items() if not own], list(filter(None, confined.values()))
        if not scenes:
            raise UserError(f"No polygon of --area lies in {listing(outside, 3)}. Check that its CRS is right.")
        if outside:
            note(f"Not mapped, as they lie outside the area: {listing(outside, 5)}")
    parts = [by_zone(scene) for scene in scenes]
    paths = map_paths(out, [scene.name for scene in scenes], [[part.zone for part in own] for own in parts], kind)
    return [part for own in parts for part in own], paths


def _plans(
    model: Model | PixelModel,
    scenes: Sequence[Scene],
    paths: list[Path],
    settings: Settings,
    history: Any,
    mask: AnyPath | None,
) -> Sequence[Maps]:
    pairs = zip(scenes, paths, strict=True)
    if isinstance(model, Model):
        engine = Engine(model, exact=settings.precision == "float32")
        if not model.config.yearly:
            return [plan_map(engine, *pair) for pair in pairs]
        job = YearlyJob(engine, settings, as_history(history), None, None)
    else:
        job = _pixel_job(model, settings, history, mask, sum(scene.grid.height * scene.grid.width for scene in scenes))
    return [plan_maps(job, *pair) for pair in pairs]


def _make(plans: Sequence[Maps], mapper: Mapper, settings: Settings, probabilities: bool) -> list[Path]:
    copies = []
    if settings.legacy:
        from terraflow.mapping.pixel.legacy import Legacy

        copies = [Legacy(maps) for maps in plans if isinstance(maps, YearlyMaps)]
    made = [path for maps in plans for path in maps.make(mapper, probabilities or bool(copies))]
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
    publish([out], [])
    return [out]


def _pixel_job(
    model: PixelModel, settings: Settings, history: Any, mask: AnyPath | None, pixels: int, has_column: bool = False
) -> YearlyJob:
    """The mask is treated as in training, unless the config says otherwise."""
    trained = model.config.mask
    treated = (trained or MaskSettings()).model_copy(update=settings.mask.model_dump(exclude_unset=True))
    if trained and mask is None and not has_column:
        note(
            "The model learned with a mask, and none is given: it will put a crop on ground that the mask would cover."
        )
    engine = PixelEngine(model, settings.precision == "float32", treated if mask or has_column else None, pixels)
    return YearlyJob(engine, settings, as_history(history), as_mask(mask, treated.codes), treated.codes)


def _open_parcels(source: Any, scenes: Sequence[Scene]) -> Any:
    from terraflow.data.shapes import name_of, read_shapes, shapes_under

    shapes = read_shapes(source)
    if not any(shapes_under(shapes.geometry, scene.grid)[0].size for scene in scenes):
        places = listing((scene.path for scene in scenes), 3)
        raise UserError(f"No parcel of {name_of(source)} lies in {places}. Check that its CRS is right.")
    return shapes
