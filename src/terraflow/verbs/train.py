"""`terraflow train`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from terraflow.data.formats import is_table
from terraflow.data.labels.opening import LabelReader, LabelSource, label_variable
from terraflow.data.sensors import modality_name
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.data.stand_ins import is_remote
from terraflow.errors import UserError, listing
from terraflow.models.folder import require_room_for_model
from terraflow.schema import AnyPath, Strict, validated
from terraflow.settings import Config, SizeName, TaskName, read_settings
from terraflow.training.image import train_image_model
from terraflow.training.job import ImageJob, Job
from terraflow.training.pixel.samples import TrainingSamples
from terraflow.verbs.arguments import (
    Data,
    Day,
    as_date,
    as_history,
    as_list,
    as_mask,
    as_path,
    before_event,
    only_table,
    origins_of,
    refuse_options,
)

# Settings that would change what a run means, were they ignored.
FOR_IMAGES = {"dates", "shuffle_dates", "relative_dem", "trials", "validation", "folds", "freeze_encoder"}


class _Options(Strict):
    task: TaskName
    model: Literal[SizeName, "pixel"] | None
    epochs: PositiveInt | None
    seed: NonNegativeInt


def train(
    data: Data,
    labels: LabelSource,
    out: AnyPath,
    *,
    label_column: str | None = None,
    task: str = "classify",
    model: str | None = None,
    init: AnyPath | None = "terramind",
    history: AnyPath | Any = None,
    mask: AnyPath | None = None,
    event_date: Day = None,
    start: Day = None,
    end: Day = None,
    epochs: int | None = None,
    seed: int = 0,
    config: Config = None,
) -> Path:
    """Train a model on labelled scenes or a table, and return its folder. After a kill, the same call resumes.

    `model` is `pixel` or a size. Left out, it is pixel for a table, and else the size of `init` or tiny. `history` is
    `own`, `none` or earlier maps; left out, a model whose labels span several years makes its own.

    >>> terraflow.train("scene", "labels.tif", "quick-model", init="none", epochs=1).name
    'quick-model'
    """
    options = validated(_Options, {"task": task, "model": model, "epochs": epochs, "seed": seed}, "train")
    settings, origins, out = read_settings(config), origins_of(data), Path(out)
    require_room_for_model(out)
    labels = as_path(labels) if isinstance(labels, str | Path) and is_remote(Path(labels)) else labels
    wanted = settings.modalities and [modality_name(name) for name in settings.modalities]
    answers = _paths(labels, history, mask)
    period = as_date(start, "--start"), as_date(end, "--end")
    selection = Selection(*period, wanted, answers, label_variable(labels, label_column), settings.data)
    selection = before_event(selection, task == "risk", event_date)
    table, reader = only_table(origins), LabelReader(label_column, settings, measures=task == "regress")

    if options.model != "pixel" and (options.model or table is None):
        refuse_options("an image model", mask=mask)
        scenes = open_scenes(origins, replace(selection, dates=settings.dates, shuffle_dates=settings.shuffle_dates))
        image_job = ImageJob(
            settings,
            task == "regress",
            as_history(history),
            None,
            options.seed,
            options.task,
            init,
            options.model,
            options.epochs,
        )
        train_image_model(scenes, reader.for_scenes(labels, scenes), out, image_job)
        return out

    from terraflow.training.pixel.from_scenes import samples_from_scenes
    from terraflow.training.pixel.model import train_pixel_model

    if task == "risk":
        raise UserError("A risk map needs scenes and an image model. Give scenes, with --model tiny or larger.")
    refuse_options(
        "the pixel model", init=init not in (None, "none", "terramind"), **settings.model_dump(include=FOR_IMAGES)
    )
    job = Job(settings, task == "regress", as_history(history), as_mask(mask, settings.mask.codes), options.seed)
    if table is None:
        scenes = open_scenes(origins, selection)
        samples = samples_from_scenes(scenes, reader.for_scenes(labels, scenes), job)
    else:
        samples = _samples_from_table(table, labels, label_column, selection, job)
    if absent := [name for name in wanted or () if name not in samples.series.modalities]:
        raise UserError(f"The data has no {listing(absent)}. Correct `modalities` in the config.")
    train_pixel_model(samples, job, options.epochs, out)
    return out


def _paths(labels: LabelSource, history: Any, mask: AnyPath | None) -> Sequence[Path]:
    """These hold answers, or a part of them, and are never imagery."""
    sources = [labels, mask, *([] if isinstance(history, str) and history in ("own", "none") else [history])]
    return [path for source in sources for path in as_list(source) if isinstance(path, Path)]


def _samples_from_table(
    source: Any, labels: LabelSource, column: str | None, selection: Selection, job: Job
) -> TrainingSamples:
    """`labels` is one of its columns, or another table."""
    from terraflow.data.tables.table import open_table
    from terraflow.training.pixel.from_table import samples_from_table

    (other,) = as_list(labels)
    if is_table(other) and (not isinstance(other, Path) or other.exists()):
        return samples_from_table(open_table(source, selection, job.settings.table), other, column, job)
    table = open_table(source, selection, job.settings.table, str(labels))
    if "label" not in table.roles:
        raise UserError(
            f"{table.path} has no column {labels}; it has {listing(table.names, 30)}. "
            "Give --labels the column with the classes, or a table with id and label."
        )
    return samples_from_table(table, None, None, job)
