"""The TerraFlow paper's protocol: a search, several seeds, and the ablations around the result."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from terraflow.data.raster_file import file_version
from terraflow.datasets.chips import SPLITS, Few, write_scenes
from terraflow.datasets.experiments import Experiment
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.models.folder import CONFIG, WEIGHTS
from terraflow.models.runtime import seconds_by_dates
from terraflow.progress import note
from terraflow.schema import Strict, validated
from terraflow.settings import Config, SizeName, read_settings
from terraflow.staging import remembered
from terraflow.training.start import starting_weights
from terraflow.verbs.evaluate import evaluate
from terraflow.verbs.predict import predict
from terraflow.verbs.train import train

# The paper's recipe, without our additions.
PAPER = dict.fromkeys(("jitter", "dice_weight", "drop_dates", "drop_modalities", "shift_days"), 0)
PROTOCOL = PAPER | {"detail_path": False, "use_all_labels": False, "token_share": 1, "most_steps_per_epoch": 10**9}
QUICK = {"window": 32, "most_steps_per_epoch": 1}
QUICK_SCENES = 4
DATE_COUNTS = (1, 2, 3, 5, 7, 12, 16, 24, 32)


class _Options(Strict):
    model: SizeName | None


@dataclass(frozen=True)
class Variant:
    settings: Mapping[str, Any] = field(default_factory=dict)
    init: str | None = None
    dates: int | None = None


@dataclass(frozen=True)
class ImageBenchmark:
    experiment: Experiment
    root: Path
    out: Path
    model: str | None
    init: str
    quick: bool
    seed: int
    config: Config

    def run(self, sweep: str | None) -> dict[str, Any]:
        size = validated(_Options, {"model": self.model}, "benchmark").model
        if sweep == "runtime":
            return self._runtime(size or "tiny")
        variants, settings = self._variants(sweep), self._settings()
        # Mistakes should show before the dataset is converted.
        self.experiment.entries(self.root, self.experiment.dates)
        starting_weights(self.init, size)
        seeds = range(self.seed, self.seed + (2 if self.quick else self.experiment.seeds))
        runs = {}
        if settings.get("trials"):
            searched = self._score(Variant(), settings, self.seed)
            settings |= searched["chosen"] | {"trials": None}
            runs[repr(Variant()), self.seed] = searched
        measured = {}
        for title, variant in variants.items():
            note(f"\n{title}")
            own = [runs.get((repr(variant), seed)) or self._score(variant, settings, seed) for seed in seeds]
            measured[title] = {name: _summary([each["scores"][name] for each in own]) for name in own[0]["scores"]}
        method = f"Mean ± standard deviation of {len(seeds)} seeds on the test split"
        method += ", at a learning rate of {learning_rate:.2g} and a batch size of {batch_size}".format(
            **own[0]["chosen"]
        )
        if self.quick:
            method = "A quick run on a few scenes. It shows that the benchmark works, and its figures mean nothing"
        return {"method": f"{method}.", "measured": measured, "paper": {} if sweep else self.experiment.published}

    def _settings(self) -> dict[str, Any]:
        stated = read_settings(self.config).model_dump(mode="json", exclude_unset=True)
        settings: dict[str, Any] = PROTOCOL | dict(self.experiment.settings)
        if "learning_rate" in stated or "batch_size" in stated:
            settings["trials"] = None
        elif stated.get("trials"):
            settings |= {"learning_rate": None, "batch_size": None}
        if self.quick:
            settings |= QUICK | {"trials": settings.get("trials") and 2}
        settings |= stated
        if self.experiment.disaster and "disaster" not in settings.get("risk", {}):
            settings["risk"] = settings.get("risk", {}) | {"disaster": self.experiment.disaster(self.root)}
        return settings

    def _variants(self, sweep: str | None) -> dict[str, Variant]:
        experiment, names = self.experiment, self.experiment.modalities
        subsets = [list(each) for count in range(len(names)) for each in combinations(names, count + 1)]
        sweeps = {
            "weights": {init: Variant(init=init) for init in ("none", *["terramind"] * (not self.quick), self.init)},
            "fusion": {f"{fusion} fusion": Variant({"fusion": fusion}) for fusion in ("early", "late")},
            "modalities": {listing(each): Variant({"modalities": each}) for each in subsets}
            | {
                f"{listing(each)} (relative)": Variant({"modalities": each, "relative_dem": True})
                for each in subsets
                if "DEM" in each
            },
            "dates": {
                f"dates: {count}": Variant(dates=count) for count in DATE_COUNTS if count <= experiment.most_dates
            },
            "shuffle": {"true dates": Variant(), "shuffled dates": Variant({"shuffle_dates": True})},
            "subsampling": {"all tokens": Variant()}
            | {
                f"{thirds}/3 by {unit}": Variant({"subsampling": unit, "token_share": thirds / 3})
                for unit in ("patch", "image")
                for thirds in (2, 1)
            },
        }
        if experiment.disaster:
            sweeps["loss"] = {loss: Variant({"risk": {"loss": loss}}) for loss in ("cross_entropy", "mse")}
        if sweep is not None and sweep not in sweeps:
            raise UserError(f"This benchmark has no sweep {sweep}. Choose from {listing([*sweeps, 'runtime'])}.")
        return sweeps[sweep] if sweep else {"ours": Variant()}

    def _score(self, variant: Variant, settings: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """One run, or its remembered result."""
        experiment, init = self.experiment, variant.init or self.init
        entries = experiment.entries(self.root, count := variant.dates or experiment.dates)
        risk = dict(settings.get("risk", {})) | dict(variant.settings.get("risk", {}))
        own = {**settings, **variant.settings, "risk": risk}
        weights = file_version(Path(init, WEIGHTS) if Path(init).is_dir() else Path(init))
        stated = read_settings(own)
        few = Few(QUICK_SCENES, stated.risk.disaster) if self.quick else None
        scenes = write_scenes(entries, self.out, experiment.metres, count, few)
        folder = self.out / f"run-{fingerprint(scenes.name, stated, weights, self.model, seed)}"

        def compute() -> dict[str, Any]:
            training, validation, test = (_scenes_with(stated.modalities, scenes / split) for split in SPLITS)
            if not (folder / CONFIG).exists():
                config = own | ({"validation": [scenes / "validation"]} if validation else {})
                epochs = 1 if self.quick else experiment.epochs
                options: dict[str, Any] = {"model": self.model, "init": init, "epochs": epochs, "seed": seed}
                train([*training, *validation], "labels.tif", folder, task=experiment.task, config=config, **options)
            predict(folder, test, folder / "maps", config={"precision": "float32" if self.quick else stated.precision})
            scores = evaluate(
                folder / "maps", [scene / "labels.tif" for scene in test], report=False, config={"risk": risk}
            )
            chosen = json.loads((folder / CONFIG).read_bytes())["chosen"]
            shutil.rmtree(folder / "maps")
            return {
                "scores": experiment.measures(scores),
                "chosen": {key: chosen[key] for key in ("learning_rate", "batch_size")},
            }

        return remembered(folder / "result.json", compute)

    def _runtime(self, size: SizeName) -> dict[str, Any]:
        counts, rounds, batch = ((1, 2), 2, 1) if self.quick else (DATE_COUNTS[:-2], 50, 8)
        measured = {
            f"dates: {count}": {
                f"{fusion} fusion, ms": _summary([1000 * each for each in own]) for fusion, own in times.items()
            }
            for count, times in seconds_by_dates(size, counts, batch, rounds)
        }
        method = (
            f"{size} on batches of {batch} simulated windows of 224 pixels, with S2L2A and S1GRD, {rounds} times each."
        )
        return {"method": method, "measured": measured, "paper": {}}


def _scenes_with(modalities: list[str] | None, folder: Path) -> list[Path]:
    scenes = sorted(folder.glob("[!.]*"))
    usable = [each for each in scenes if not modalities or {path.stem for path in each.iterdir()} & set(modalities)]
    if len(usable) < len(scenes):
        note(
            f"Left out {len(scenes) - len(usable)} of {len(scenes)} {folder.name} scenes, which lack these modalities."
        )
    return usable


def _summary(values: list[float]) -> dict[str, Any]:
    return {"mean": mean(values), "std": stdev(values), "runs": values}
