"""The second part of `terraflow demo`: yearly maps with and without their own history."""

from pathlib import Path
from typing import Any

from terraflow.assessment.figures import draw_panels
from terraflow.data.raster_file import open_raster
from terraflow.datasets.rotations import CLASSES, COLOURS, PERMANENT, YEARS
from terraflow.datasets.study import simulated_study
from terraflow.verbs.evaluate import evaluate
from terraflow.verbs.predict import predict
from terraflow.verbs.train import train


def compare_histories(root: Path, epochs: int | None, folds: int, seed: int = 0) -> dict[str, dict[str, Any]]:
    """Scores over all the years, on held-out ground, and on its fields when `converted` and the `year after`."""
    study = simulated_study(root)
    for history in ("none", "own"):
        settings = {"mask": {"into": "no crop"}, "pixel": {"folds": folds}}
        model = train(
            study.training, study.labels, root / f"model-{history}", model="pixel", history=history, mask=study.mask,
            epochs=epochs, seed=seed, config=settings,
        )  # fmt: skip
        legacy = {"legacy": {"permanent": PERMANENT}} if history == "none" else None
        predict(model, study.test, root / f"maps-{history}/map.tif", mask=study.mask, config=legacy)

    maps = {"no history": "none/map", "legacy rules": "none/map.legacy", "own history": "own/map"}
    results: dict[str, dict[str, Any]] = {}
    for title, name in maps.items():
        path = root / f"maps-{name}.tif"
        results[title] = evaluate(path, root / "test", report=False) | {
            part: evaluate(path, root / part, report=False) for part in ("converted", "year after")
        }
    truth = open_raster(root / f"test/{YEARS[-1]}.tif")
    panels = {
        f"{title}: {results[title]['years'][YEARS[-1]]['accuracy']:.0%} right": open_raster(
            root / f"maps-{name}.{YEARS[-1]}.tif"
        )
        for title, name in maps.items()
    } | {"Held-out labels": truth}
    planes = {title: raster.read(truth.grid, codes=True)[0] for title, raster in panels.items()}
    draw_panels(
        root / "picture.png", f"Simulated rotations, in the last of {len(YEARS)} years", planes, COLOURS, CLASSES
    )
    return results
