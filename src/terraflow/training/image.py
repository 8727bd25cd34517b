"""Fine-tune an image model, from labelled scenes to its folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from terraflow.data.scene import Scene
from terraflow.data.season import Season
from terraflow.data.sensors import modality_name
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.models.config import Chosen, ModelConfig
from terraflow.models.folder import save_model
from terraflow.progress import note
from terraflow.settings import DEFAULT_MEMORY
from terraflow.staging import remembered
from terraflow.training.examining import Exam
from terraflow.training.fitting import Runs
from terraflow.training.ground import Ground, Labelled, splits_of, survey_ground
from terraflow.training.history import with_history
from terraflow.training.job import ImageJob
from terraflow.training.plan import Plan, make_plan
from terraflow.training.resuming import checkpoint_in, workspace
from terraflow.training.savings import safe_savings
from terraflow.training.search import search
from terraflow.training.seasons import YearlyLabels, seasons_by_year
from terraflow.training.start import describe, starting_network, starting_weights
from terraflow.training.trainer import Diverged

LONGEST_SEASON = 548  # days


def train_image_model(scenes: Sequence[Scene], labels: Sequence[YearlyLabels], out: Path, job: ImageJob) -> None:
    settings, (season, found) = job.settings, _by_year(scenes, labels, job)
    whole = survey_ground(found, job.regress, settings.memory or DEFAULT_MEMORY)
    splits = splits_of(whole, settings, job.seed)
    ground = whole.split(splits[0])
    if absent := [name for name in settings.modalities or () if modality_name(name) not in ground.bands]:
        raise UserError(f"No labelled scene has {listing(absent)}. Correct `modalities` in the config.")
    pretrained = starting_weights(job.init, job.size)
    if pretrained and (new := ground.bands.keys() - pretrained.modalities.keys()):
        note(f"The pretrained weights know {listing(pretrained.modalities)}. New to them: {listing(sorted(new))}.")

    def planned(**chosen: float) -> Plan:
        window = pretrained.window if pretrained else None
        return make_plan(ground, settings.model_copy(update=chosen), job.task, window, job.epochs, job.seed)

    config = describe(ground, job, plan := planned(), pretrained, season)
    note(
        f"Training {config.size} on {listing(ground.bands)} for {_subject(config)}, "
        f"in windows of {plan.window} pixels. Validating on {ground.method}."
    )
    start = [
        float(tensor.double().sum()) for tensor in starting_network(config, pretrained, plan).state_dict().values()
    ]
    given = [
        archive.version(year) for scene in scenes for archive in job.given_history(scene) for year in archive.years
    ]
    others = settings.model_dump(exclude={"memory", "gpus"})
    run = fingerprint(
        ground.version(),
        config,
        plan,
        start,
        others,
        job.history is False,
        given,
        [scene.version() for scene in scenes],
    )
    with workspace(out) as folder:
        runs = Runs(checkpoint_in(folder, run), pretrained, settings.precision == "float32")
        if season:
            whole, config = with_history(whole, scenes, job, runs, config, plan)
        grounds = [whole.split(split) for split in splits]
        if settings.trials:
            rate, batch_size = search(
                lambda rate, size: _trial(runs, config, planned(learning_rate=rate, batch_size=size), grounds[0]),
                settings.trials,
                job.seed,
            )
            plan = planned(learning_rate=rate, batch_size=batch_size)

        network, record = runs.fit("first", config, plan, grounds[0])
        exam = Exam(safe_savings(network, config, plan, grounds[0]), plan)
        exam.add(network, grounds[0])
        for number, fold in enumerate(grounds[1:], 2):
            note(f"Fold {number} of {len(grounds)}.")
            exam.add(runs.fit(f"fold-{number}", config, plan, fold)[0], fold)
        settled, scores = exam.results()
        note(f"Kept epoch {record.best_epoch}, with a validation {exam.task.title} of {scores[exam.task.measure]:.3f}.")

        if use_all := not settings.validation if settings.use_all_labels is None else settings.use_all_labels:
            note("Going on a little with all the labels.")
            runs.fit("last", config, plan.last_stage(), whole, network)
        facts = {
            "model": config.size,
            "start": Path(pretrained.source).name if pretrained else "random weights",
            "modalities": listing(ground.bands),
            "maps": _subject(config),
            "history": f"{config.history.years} years" if config.history else "none",
            "validation": f"{len(grounds)} folds, the first of {ground.method}" if grounds[1:] else ground.method,
            "best_epoch": record.best_epoch,
            "paths' weights": listing(f"{weight:.2f}" for weight in settled.blend),
            "tokens_at_a_patch": listing(f"{count} of {name}" for name, count in (settled.quota or {}).items())
            or "all",
            "bfloat16": "used where it is faster" if settled.bfloat16 else "not used, as it harms this model",
        }
        chosen = Chosen(learning_rate=plan.learning_rate, batch_size=plan.batch_size, validation_loss=record.best_loss)
        report = exam.report(record, facts | asdict(plan), use_all)
        save_model(out, settled.model_copy(update={"chosen": chosen}), network, report)


def _by_year(
    scenes: Sequence[Scene], labels: Sequence[YearlyLabels], job: ImageJob
) -> tuple[Season | None, list[Labelled]]:
    """A scene is one series if its labels have no year, or if it has one season and no history."""
    job.require_years(any(year for own in labels for year in own))
    if job.history and not job.settings.detail_path:
        raise UserError("History joins the network in its detail path. Remove `detail_path: false`, or --history.")
    spans = [
        (scene.dates[-1] - scene.dates[0]).days
        for scene, own in zip(scenes, labels, strict=True)
        if scene.dates and any(own)
    ]
    several_seasons = max(spans, default=0) > LONGEST_SEASON and job.task != "risk" and not job.settings.dates
    if not job.history and not several_seasons and all(len(own) <= 1 for own in labels):
        pairs = zip(scenes, labels, strict=True)
        return None, [Labelled(scene, next(iter(own.values()), None), scene.grid) for scene, own in pairs]
    if job.task == "risk" or job.settings.dates:
        cause = "a risk map is of one event" if job.task == "risk" else "`dates` counts the dates of all years together"
        raise UserError(f"The labels are of several years or have a history, and {cause}. Keep one year, without it.")
    if undated := [scene.path for scene in scenes if not scene.dates]:
        raise UserError(f"{listing(undated, 3)} has no dated imagery, and its labels have years. Keep one year.")
    season, seasons = seasons_by_year(scenes, labels, job)
    return season, [
        Labelled(parts[year], own[year], scene.grid, year)
        for scene, own, parts in zip(scenes, labels, seasons, strict=True)
        for year in parts
        if year in own
    ]


def _trial(runs: Runs, config: ModelConfig, plan: Plan, ground: Ground) -> float:
    name = f"{plan.learning_rate}-{plan.batch_size}"
    try:
        return remembered(runs.path(name, ".json"), lambda: runs.fit(name, config, plan, ground)[1].best_loss)
    except Diverged:
        return math.inf
    finally:
        if runs.path(name, ".json").exists():
            runs.path(name, ".done.ckpt").unlink(missing_ok=True)


def _subject(config: ModelConfig) -> str:
    if config.risk:
        return f"the risk of class {config.legend.get(config.risk.disaster, config.risk.disaster)}"
    return "values" if config.target else f"classes {listing(config.legend.values() or config.classes)}"
