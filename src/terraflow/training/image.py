"""Fine-tune an image model, from labelled scenes to its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from terraflow.assessment.report import training_report
from terraflow.assessment.scores import Scores
from terraflow.data.colours import class_colours
from terraflow.data.labels.base import Labels
from terraflow.data.scene import Scene
from terraflow.data.sensors import modality_name
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.models.config import ModelConfig
from terraflow.models.encoder import find_pretrained
from terraflow.models.folder import build_network, save_model
from terraflow.models.pretrained import Pretrained
from terraflow.nn.random_start import start_from_cells
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Settings, SizeName
from terraflow.training.fitting import fit
from terraflow.training.ground import survey_ground
from terraflow.training.plan import make_plan
from terraflow.training.resuming import checkpoint_for
from terraflow.training.statistics import describe_modalities


def train_image_model(
    scenes: Sequence[Scene],
    labels: Sequence[Mapping[int | None, Labels]],
    out: Path,
    settings: Settings,
    init: AnyPath | None,
    size: SizeName | None,
    epochs: int | None,
    seed: int,
) -> None:
    if several := next((own for own in labels if len(own) > 1), None):
        raise UserError(
            f"{next(iter(several.values())).path} has labels of the years {listing(several)}, and an image model "
            "learns one map of a scene. Keep one year, or use --model pixel."
        )
    ground = survey_ground(scenes, [next(iter(own.values()), None) for own in labels], settings.validation_share, seed)
    legend = {code: name for code, name in ground.sites[0].labels.legend.items() if code in ground.classes}
    if absent := [name for name in settings.modalities or () if modality_name(name) not in ground.bands]:
        raise UserError(f"No labelled scene has {listing(absent)}. Correct `modalities` in the config.")

    pretrained = _starting_weights(init, size)
    if pretrained and (new := ground.bands.keys() - pretrained.modalities.keys()):
        note(f"The pretrained weights know {listing(pretrained.modalities)}. New to them: {listing(sorted(new))}.")
    plan = make_plan(ground, settings, pretrained.window if pretrained else None, epochs, seed)
    description = ModelConfig(
        size=pretrained.size if pretrained else size or "tiny",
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
    if not pretrained or pretrained.from_cells:
        start_from_cells(network)
    if pretrained:
        pretrained.load_into(network.backbone, ground.bands)

    note(
        f"Training {description.size} on {listing(ground.bands)} for classes "
        f"{listing(legend.values() or ground.classes)}, in windows of {plan.window} pixels. "
        f"Validating on {ground.split}."
    )
    start_from = [float(tensor.double().sum()) for tensor in network.state_dict().values()]
    with checkpoint_for(
        out, fingerprint(ground.version(), description, plan, settings.precision, start_from)
    ) as checkpoint:
        record = fit(network, description, ground, plan, checkpoint, exact=settings.precision == "float32")
        scores = Scores.of(np.array(ground.classes), np.array(record.best_confusion), legend)
        facts = {
            "model": description.size,
            "start": Path(pretrained.source).name if pretrained else "random weights",
            "modalities": listing(ground.bands),
            "validation": ground.split,
            "best_epoch": record.best_epoch,
        }
        report = training_report(
            scores.as_dict(), facts | asdict(plan), list(zip(record.losses, record.mious, strict=True))
        )
        save_model(out, description, network, report)
    note(f"Kept epoch {record.best_epoch}, with a validation mIoU of {scores.miou:.3f}.")


def _starting_weights(init: AnyPath | None, size: SizeName | None) -> Pretrained | None:
    if init is None or init == "none":
        return None
    weights = find_pretrained(f"terramind_v1_{size or 'tiny'}" if init == "terramind" else init)
    if size not in (None, weights.size):
        raise UserError(f"{init} holds a {weights.size} model, not a {size} one. Use --model {weights.size}.")
    return weights
