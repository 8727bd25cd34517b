"""Data of several years, split so that the years that are scored have no labels in training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terraflow.data.formats import PARQUET, SHEETS
from terraflow.datasets.rotations import LABELLED_YEARS, YEARS, simulate_rotations
from terraflow.errors import UserError


@dataclass(frozen=True)
class Study:
    training: Any
    labels: Any
    test: Path
    truth: Any
    out: str
    has_mask: bool
    mask: Path | None = None


def tabular_study(root: Path) -> Study:
    """Tables `train`, `test` and `truth`. The last year is scored, and its labels in `train` are not used."""
    from terraflow.data.tables.answers import read_answers
    from terraflow.data.tables.frames import open_frames

    training, test, truth = (_table(root, name) for name in ("train", "test", "truth"))
    labels, answers = (read_answers(path)[0].rename(columns={"answer": "label"}) for path in (training, truth))
    if "year" not in labels or "year" not in answers or (labels["year"] < answers["year"].max()).sum() == 0:
        raise UserError(f"The tables in {root} need a column `year`, and labels from before the last year of {truth}.")
    last = answers["year"].max()
    has_mask = "mask" in open_frames(training).names
    return Study(
        training, labels[labels["year"] < last], test, answers[answers["year"] == last], "out.parquet", has_mask
    )


def simulated_study(root: Path) -> Study:
    marker = root / "SIMULATED.txt"
    if not marker.exists() and root.exists() and any(root.iterdir()):
        raise UserError(f"{root} is not empty. Give --root a new folder for the simulated landscape.")
    root.mkdir(parents=True, exist_ok=True)
    marker.write_text(
        "The imagery and labels in this folder are simulated. They show no real place.\n", encoding="utf-8"
    )
    simulate_rotations(root)
    truth = [root / f"test/{year}.tif" for year in YEARS[LABELLED_YEARS:]]
    return Study(root / "scene", (root / "train").absolute(), root / "scene", truth, "map.tif", True, root / "masks")


def _table(root: Path, name: str) -> Path:
    if found := [path for suffix in (*PARQUET, *SHEETS) if (path := root / f"{name}{suffix}").is_file()]:
        return found[0]
    raise UserError(f"{root} has no {name}.parquet or {name}.csv. It needs the tables train, test and truth.")
