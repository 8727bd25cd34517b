"""The crop paper's ablations."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from terraflow.datasets.study import Study, simulated_study, tabular_study
from terraflow.errors import UserError
from terraflow.progress import note
from terraflow.schema import AnyPath, Strict, validated
from terraflow.settings import Config, read_settings
from terraflow.verbs.evaluate import evaluate
from terraflow.verbs.predict import predict
from terraflow.verbs.train import train


@dataclass(frozen=True)
class Variant:
    history: str = "own"
    settings: Mapping[str, Mapping[str, Any]] | None = None


CROP_BENCHMARKS = ("crop-history", "simulated-crop-history")
SWEEPS = {
    "history": {
        "no history": Variant("none"),
        "raw scalars": Variant(settings={"history": {"encoding": "scalars"}}),
        "raw series": Variant(settings={"history": {"encoding": "series"}}),
        "embeddings without confidence": Variant(settings={"history": {"confidence": False}}),
        "embeddings": Variant(),
    },
    "mask": {
        "mask as no data in the history": Variant(settings={"mask": {"in_history": False}}),
        "mask folded into no crop": Variant(),
        "mask as a class of its own": Variant(settings={"mask": {"into": None}}),
    },
}


class _Options(Strict):
    sweep: Literal["history", "mask"] | None


def crop_benchmark(
    name: str, root: AnyPath, sweep: str | None, quick: bool, seed: int, config: Config
) -> dict[str, dict[str, Any]]:
    """Train each variant on the earlier years, and score its maps of the later ones. Returns each one's scores."""
    options = validated(_Options, {"sweep": sweep}, "benchmark")
    settings = read_settings(config).model_dump(exclude_unset=True)
    study = tabular_study(Path(root)) if name == "crop-history" else simulated_study(Path(root))
    if options.sweep == "mask" and not study.has_mask:
        raise UserError(f"The tables in {root} have no column `mask`, which this sweep needs.")
    if study.has_mask:
        settings["mask"] = {"into": read_settings(config).no_crop[0]} | settings.get("mask", {})
    results: dict[str, dict[str, Any]] = {}
    done: dict[str, dict[str, Any]] = {}
    for each in [options.sweep] if options.sweep else ["history", *(["mask"] * study.has_mask)]:
        for title, variant in SWEEPS[each].items():
            note(f"\n{title}")
            own = settings | {key: settings.get(key, {}) | dict(part) for key, part in (variant.settings or {}).items()}
            if repr(variant) not in done:
                done[repr(variant)] = _scores(study, variant.history, own, quick, seed)
            results[title] = done[repr(variant)]
    return results


def _scores(study: Study, history: str, settings: dict[str, Any], quick: bool, seed: int) -> dict[str, Any]:
    if quick:
        settings = settings | {"pixel": settings.get("pixel", {}) | {"folds": 2}}
    with TemporaryDirectory() as name:
        model = train(
            study.training, study.labels, Path(name, "model"), model="pixel", history=history, mask=study.mask,
            epochs=2 if quick else None, seed=seed, config=settings,
        )  # fmt: skip
        reading: dict[str, Any] = {
            key: settings[key] for key in ("data", "table", "labels", "no_crop") if key in settings
        }
        predict(model, study.test, out := Path(name, study.out), mask=study.mask, config=reading)
        return evaluate(out, study.truth, report=False, config=reading)
