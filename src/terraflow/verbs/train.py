"""`terraflow train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

from terraflow.assessment.report import training_report
from terraflow.assessment.scores import Scores
from terraflow.data.colours import class_colours
from terraflow.data.labels.opening import LabelReader, LabelSource, label_variable
from terraflow.data.sensors import modality_name
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.errors import UserError, listing
from terraflow.models.config import ModelConfig
from terraflow.models.encoder import find_pretrained
from terraflow.models.folder import build_network, require_room_for_model, save_model
from terraflow.models.pretrained import Pretrained
from terraflow.nn.random_start import start_from_cells
from terraflow.progress import note
from terraflow.schema import AnyPath, Strict, validated
from terraflow.settings import Config, SizeName, read_settings
from terraflow.training.fitting import fit
from terraflow.training.ground import survey_ground
from terraflow.training.plan import make_plan
from terraflow.training.resuming import checkpoint_for, fingerprint
from terraflow.training.statistics import describe_modalities
from terraflow.verbs.arguments import Data, Day, as_date, as_list, origins_of


class _Options(Strict):
    task: Literal["classify"]
    model: SizeName | None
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
    start: Day = None,
    end: Day = None,
    epochs: int | None = None,
    seed: int = 0,
    config: Config = None,
) -> Path:
    """Fine-tune a model on labelled scenes, and return its folder. After a kill, the same call resumes.

    `model` is a size; left out, it is that of the weights in `init`, or else tiny.
    """
    options = validated(_Options, {"task": task, "model": model, "epochs": epochs, "seed": seed}, "train")
    settings, origins, out = read_settings(config), origins_of(data), Path(out)
    require_room_for_model(out)
    label_paths = [path for path in as_list(labels) if isinstance(path, Path)]
    wanted = settings.modalities and [modality_name(name) for name in settings.modalities]
    selection = Selection(
        as_date(start, "--start"),
        as_date(end, "--end"),
        wanted,
        label_paths,
        label_variable(labels, label_column),
        settings.data,
    )
    scenes = open_scenes(origins, selection)
    all_labels = LabelReader(label_column, settings).for_scenes(labels, scenes)
    ground = survey_ground(scenes, all_labels, settings.validation_share, seed)
    legend = {code: name for code, name in ground.sites[0].labels.legend.items() if code in ground.classes}
    if absent := [name for name in wanted or () if name not in ground.bands]:
        raise UserError(f"No labelled scene has {listing(absent)}. Correct `modalities` in the config.")

    pretrained = _starting_weights(init, options.model)
    if pretrained and (new := ground.bands.keys() - pretrained.modalities.keys()):
        note(f"The pretrained weights know {listing(pretrained.modalities)}. New to them: {listing(sorted(new))}.")
    plan = make_plan(ground, settings, pretrained is not None, epochs, seed)
    description = ModelConfig(
        size=pretrained.size if pretrained else options.model or "tiny",
        fusion=settings.fusion,
        concat_dates=plan.concat_dates,
        window=plan.window,
        pixel_size=ground.pixel_size,
        modalities=describe_modalities(ground, pretrained, seed),
        classes=ground.classes,
        legend=legend,
        colours=class_colours(ground.classes, ground.sites[0].labels.colours),
    )
    torch.manual_seed(seed)
    network = build_network(description)
    if pretrained:
        pretrained.load_into(network.backbone, ground.bands)
    else:
        start_from_cells(network)

    note(
        f"Training {description.size} on {listing(ground.bands)} for classes "
        f"{listing(legend.values() or ground.classes)}, in windows of {plan.window} pixels. "
        f"Validating on {ground.split}."
    )
    start_from = [float(tensor.double().sum()) for tensor in network.state_dict().values()]
    with checkpoint_for(out, fingerprint(ground, description, plan, settings.precision, start_from)) as checkpoint:
        record = fit(network, description, ground, plan, checkpoint, exact=settings.precision == "float32")
        scores = Scores.of(np.array(ground.classes), np.array(record.best_confusion), legend)
        facts = {
            "model": description.size,
            "start": Path(pretrained.source).name if pretrained else "random weights",
            "modalities": listing(ground.bands),
            "validation": ground.split,
            "best_epoch": record.best_epoch,
        }
        report = training_report(scores, facts | asdict(plan), list(zip(record.losses, record.mious, strict=True)))
        save_model(out, description, network, report)
    note(f"Kept epoch {record.best_epoch}, with a validation mIoU of {scores.miou:.3f}.")
    return out


def _starting_weights(init: AnyPath | None, size: SizeName | None) -> Pretrained | None:
    if init is None or init == "none":
        return None
    weights = find_pretrained(f"terramind_v1_{size or 'tiny'}" if init == "terramind" else init)
    if size not in (None, weights.size):
        raise UserError(f"{init} holds a {weights.size} model, not a {size} one. Use --model {weights.size}.")
    return weights
