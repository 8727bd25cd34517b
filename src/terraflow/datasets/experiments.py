"""The TerraFlow paper's experiments: each one's data, recipe and measures, and the figures that the paper reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from terraflow.datasets import biomassters, dynamic_earthnet, impactmesh, kuro_siwo, multicrop, pastis
from terraflow.datasets.chips import Entry
from terraflow.settings import TaskName

Figures = dict[str, float]

MODELS = (
    "TerraMind-Tiny",
    "TerraFlow-Tiny-RS",
    "TerraFlow-Tiny-TDS",
    "TerraMind-Base",
    "TerraFlow-Base-RS",
    "TerraFlow-Base-TDS",
)
SEARCHED = {"trials": 16, "statistics": "training", "pooling": "mean", "patience": 10}
# The paper gives these for MultiCrop only.
FIXED = {"learning_rate": 1e-4, "batch_size": 8, "patience": 10}


def _miou(scores: Mapping[str, Any]) -> Figures:
    return {"mIoU %": 100 * scores["miou"]}


def _water(scores: Mapping[str, Any]) -> Figures:
    f1 = {entry["code"]: entry["f1"] for entry in scores["classes"]}
    names = ("no water", "permanent water", "flood")
    return _miou(scores) | {f"F1 {name} %": 100 * f1.get(code, 0) for code, name in enumerate(names)}


def _biomass(scores: Mapping[str, Any]) -> Figures:
    error = scores["rmse"] / biomassters.TARGET_UNIT
    return {
        "score %": 100 * (1 - biomassters.LEADERBOARD_FACTOR * error),
        "RMSE %": 100 * error,
        "RMSE t/ha": scores["rmse"],
    }


def _risk(scores: Mapping[str, Any]) -> Figures:
    return {"F1 %": 100 * scores["f1"], "Brier %": 100 * scores["brier"], "skill %": 100 * (scores["skill"] or 0)}


def _published(columns: Mapping[str, Sequence[float]]) -> dict[str, Figures]:
    """Each column runs through MODELS, or through the last of them."""
    rows = zip(*columns.values(), strict=True)
    count = len(next(iter(columns.values())))
    return {model: dict(zip(columns, row, strict=True)) for model, row in zip(MODELS[-count:], rows, strict=True)}


@dataclass(frozen=True)
class Experiment:
    entries: Callable[[Path, int], list[Entry]]
    modalities: tuple[str, ...]
    dates: int
    most_dates: int
    settings: Mapping[str, Any]
    published: dict[str, Figures]
    measures: Callable[[Mapping[str, Any]], Figures] = _miou
    task: TaskName = "classify"
    disaster: Callable[[Path], str] | None = None
    epochs: int = 50
    seeds: int = 5
    metres: int = 10


def _impactmesh(
    disaster: impactmesh.Disaster, code: Callable[[Path], str], f1: Sequence[float], brier: Sequence[float]
) -> Experiment:
    return Experiment(
        partial(impactmesh.entries, disaster=disaster), ("S2L2A", "S1RTC", "DEM"), 2, 2, FIXED | {"window": 256},
        _published({"F1 %": f1, "Brier %": brier}), _risk, "risk", code, seeds=3,
    )  # fmt: skip


# fmt: off
EXPERIMENTS = {
    "kuro-siwo": Experiment(
        kuro_siwo.geobench_entries, ("S1GRD", "DEM"), 3, 3, SEARCHED | {"window": 224},
        _published({"mIoU %": (67.6, 67.7, 66.5, 67.5, 70.0, 70.1)}),
    ),
    "pastis": Experiment(
        pastis.geobench_entries, ("S2L2A", "S1GRD"), 7, 33, SEARCHED | {"window": 128},
        _published({"mIoU %": (50.5, 54.0, 51.4, 54.3, 58.0, 56.9)}),
    ),
    "biomassters": Experiment(
        biomassters.entries, ("S2L2A", "S1GRD"), 7, 12, SEARCHED | {"window": 256},
        _published({"score %": (95.8, 95.9, 95.9, 95.9, 96.0, 96.0), "RMSE %": (16.7, 16.2, 16.1, 16.3, 15.8, 15.8)}),
        _biomass, "regress",
    ),
    "dynamic-earthnet": Experiment(
        dynamic_earthnet.entries, ("planet", "S2L2A"), 6, 28, SEARCHED | {"window": 512},
        _published({"mIoU %": (30.2, 35.4, 33.5, 35.8, 35.8, 38.5)}), metres=3,
    ),
    "pastis-original": Experiment(pastis.original_entries, ("S2L2A", "S1GRD"), 7, 33, SEARCHED | {"window": 128}, {}),
    "kuro-siwo-original": Experiment(
        kuro_siwo.original_entries, ("S1GRD",), 3, 3,
        FIXED | {"window": 224, "pooling": "mean", "modalities": ["S1GRD"]},
        _published({
            "mIoU %": (74.3, 75.1, 77.0), "F1 no water %": (98.6, 98.7, 98.8),
            "F1 permanent water %": (75.0, 76.0, 77.9), "F1 flood %": (78.4, 80.0, 81.9),
        }),
        _water, epochs=20, seeds=3,
    ),
    "kuro-siwo-risk": Experiment(
        partial(kuro_siwo.original_entries, risk=True), ("S1GRD", "DEM"), 2, 2, FIXED | {"window": 224},
        _published({"F1 %": (30.0, 31.4, 26.8, 29.1, 38.0, 36.0), "Brier %": (11.0, 11.3, 14.1, 10.2, 9.7, 11.1)}),
        _risk, "risk", lambda _: str(kuro_siwo.FLOOD), epochs=20, seeds=3,
    ),
    "impactmesh-flood": _impactmesh(
        "flood", impactmesh.flood_class, (33.2, 36.0, 38.1, 36.9, 38.2, 39.7), (5.2, 5.0, 5.0, 5.2, 4.9, 4.9)
    ),
    "impactmesh-fire": _impactmesh(
        "fire", lambda _: "1", (56.0, 56.0, 56.3, 56.2, 56.5, 56.6), (20.3, 19.4, 19.2, 19.4, 19.2, 18.6)
    ),
    "multicrop": Experiment(
        multicrop.entries, ("S2L2A",), 3, 3, FIXED | {"window": 224, "pooling": "mean", "patience": 80},
        {"TerraMind-Base": {"mIoU %": 50.4}, "TerraFlow-Base-RS": {"mIoU %": 50.8}}, epochs=80, seeds=3, metres=30,
    ),
}
# fmt: on
