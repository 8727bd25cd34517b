"""Fine-tune an image model, from labelled scenes to its folder."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from terraflow.assessment.report import training_report
from terraflow.data.colours import class_colours
from terraflow.data.labels.base import Labels
from terraflow.data.scene import Scene
from terraflow.data.sensors import modality_name
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.models.config import Chosen, ModelConfig, RiskConfig
from terraflow.models.deciding import disaster_among
from terraflow.models.encoder import find_pretrained
from terraflow.models.folder import build_network, save_model
from terraflow.models.pretrained import Pretrained
from terraflow.nn.random_start import start_from_cells
from terraflow.nn.segmenter import Segmenter
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import DEFAULT_MEMORY, Settings, SizeName, TaskName
from terraflow.staging import remembered
from terraflow.training.fitting import fit
from terraflow.training.ground import Ground, survey_ground
from terraflow.training.plan import Plan, make_plan
from terraflow.training.resuming import checkpoint_in, workspace
from terraflow.training.search import search
from terraflow.training.statistics import describe_modalities, describe_target
from terraflow.training.tasks import TASKS
from terraflow.training.trainer import Diverged


@dataclass(frozen=True)
class ImageJob:
    settings: Settings
    task: TaskName
    init: AnyPath | None
    size: SizeName | None
    epochs: int | None
    seed: int


def train_image_model(
    scenes: Sequence[Scene], labels: Sequence[Mapping[int | None, Labels]], out: Path, job: ImageJob
) -> None:
    if several := next((own for own in labels if len(own) > 1), None):
        raise UserError(
            f"{next(iter(several.values())).path} has labels of the years {listing(several)}, and an image model "
            "learns one map of a scene. Keep one year, or use --model pixel."
        )
    settings, exact = job.settings, job.settings.precision == "float32"
    own = [next(iter(each.values()), None) for each in labels]
    ground = survey_ground(
        scenes,
        own,
        settings.validation_share,
        job.seed,
        job.task == "regress",
        settings.validation,
        settings.memory or DEFAULT_MEMORY,
    )
    if absent := [name for name in settings.modalities or () if modality_name(name) not in ground.bands]:
        raise UserError(f"No labelled scene has {listing(absent)}. Correct `modalities` in the config.")
    pretrained = starting_weights(job.init, job.size)
    if pretrained and (new := ground.bands.keys() - pretrained.modalities.keys()):
        note(f"The pretrained weights know {listing(pretrained.modalities)}. New to them: {listing(sorted(new))}.")

    def planned(**chosen: float) -> Plan:
        window = pretrained.window if pretrained else None
        return make_plan(ground, settings.model_copy(update=chosen), job.task, window, job.epochs, job.seed)

    plan = planned()
    description = _description(ground, job, plan, pretrained)
    network = _network(description, pretrained, job.seed)
    note(
        f"Training {description.size} on {listing(ground.bands)} for {_subject(description)}, "
        f"in windows of {plan.window} pixels. Validating on {ground.split}."
    )
    start_from = [float(tensor.double().sum()) for tensor in network.state_dict().values()]
    run = fingerprint(ground.version(), description, plan, exact, start_from, settings.trials)
    with workspace(out) as folder:
        checkpoint = checkpoint_in(folder, run)

        def trial(rate: float, batch_size: int) -> float:
            own = checkpoint.with_stem(f"{run}-{rate}-{batch_size}")
            task = TASKS[job.task](description, planned(learning_rate=rate, batch_size=batch_size))
            try:
                loss = remembered(
                    own.with_suffix(".json"), lambda: fit(deepcopy(network), task, ground, own, exact).best_loss
                )
            except Diverged:
                loss = math.inf
            own.unlink(missing_ok=True)
            return loss

        if settings.trials:
            rate, batch_size = search(trial, settings.trials, job.seed)
            plan = planned(learning_rate=rate, batch_size=batch_size)
        record = fit(network, task := TASKS[job.task](description, plan), ground, checkpoint, exact)
        facts = {
            "model": description.size,
            "start": Path(pretrained.source).name if pretrained else "random weights",
            "modalities": listing(ground.bands),
            "maps": _subject(description),
            "validation": ground.split,
            "best_epoch": record.best_epoch,
        }
        epochs = list(zip(record.losses, record.measures, strict=True))
        report = training_report(record.best_scores, facts | asdict(plan), epochs, task.title)
        chosen = Chosen(learning_rate=plan.learning_rate, batch_size=plan.batch_size, validation_loss=record.best_loss)
        save_model(out, task.settled(record.best_scores).model_copy(update={"chosen": chosen}), network, report)
    note(f"Kept epoch {record.best_epoch}, with a validation {task.title} of {record.best_scores[task.measure]:.3f}.")


def starting_weights(init: AnyPath | None, size: SizeName | None) -> Pretrained | None:
    if init is None or init == "none":
        return None
    weights = find_pretrained(f"terramind_v1_{size or 'tiny'}" if init == "terramind" else init)
    if size not in (None, weights.size):
        raise UserError(f"{init} holds a {weights.size} model, not a {size} one. Use --model {weights.size}.")
    return weights


def _description(ground: Ground, job: ImageJob, plan: Plan, pretrained: Pretrained | None) -> ModelConfig:
    settings, labels = job.settings, ground.sites[0].labels
    legend = {code: name for code, name in labels.legend.items() if code in ground.classes}
    risk = None
    if job.task == "risk":
        risk = RiskConfig(disaster=disaster_among(ground.classes, legend, settings.risk.disaster, labels.path))
    known = pretrained if settings.statistics == "pretrained" else None
    return ModelConfig(
        task=job.task,
        size=pretrained.size if pretrained else job.size or "tiny",
        fusion=settings.fusion,
        concat_dates=plan.concat_dates,
        window=plan.window,
        pixel_size=ground.pixel_size,
        modalities=describe_modalities(ground, known, settings.relative_dem, job.seed),
        seasonal_path=job.task == "regress" if settings.seasonal_path is None else settings.seasonal_path,
        dates=settings.dates,
        shuffle_dates=settings.shuffle_dates,
        classes=ground.classes,
        legend=legend,
        colours=class_colours(ground.classes, labels.colours),
        target=describe_target(ground, job.seed) if job.task == "regress" else None,
        risk=risk,
    )


def _network(description: ModelConfig, pretrained: Pretrained | None, seed: int) -> Segmenter:
    torch.manual_seed(seed)
    network = build_network(description)
    if not pretrained or pretrained.from_cells:
        start_from_cells(network)
    if pretrained:
        pretrained.load_into(network.backbone, description.bands)
    return network


def _subject(config: ModelConfig) -> str:
    if config.risk:
        return f"the risk of class {config.legend.get(config.risk.disaster, config.risk.disaster)}"
    return "values" if config.target else f"classes {listing(config.legend.values() or config.classes)}"
