"""`terraflow demo`."""

from pathlib import Path
from typing import Any

from terraflow.assessment.figures import draw_panels
from terraflow.data.raster_file import open_raster
from terraflow.datasets.simulated import CLASSES, COLOURS, simulate_farmland
from terraflow.errors import UserError
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.verbs.evaluate import evaluate
from terraflow.verbs.history_demo import compare_histories
from terraflow.verbs.predict import predict
from terraflow.verbs.train import train

MARKER = "SIMULATED.txt"
NOTICE = "The imagery and labels in this folder are simulated by `terraflow demo`. They show no real place."
EPOCHS, HISTORY_EPOCHS = 6, 2


def demo(out: AnyPath = "terraflow-demo") -> dict[str, Any]:
    """Simulate a cloudy farming scene, train on its west, map it all, and return the scores on its east.

    Under `history` are those of a second landscape, which the pixel model maps year after year.
    """
    out = Path(out)
    names = ("scene", "model", "labels-train.tif", "labels-test.tif", "map.tif", "picture.png", "rotations")
    scene, model, training_labels, test_labels, map_path, picture, rotations = paths = [out / name for name in names]
    if not (out / MARKER).exists() and (taken := [path for path in paths if path.exists()]):
        raise UserError(f"{taken[0]} exists and is not from an earlier demo. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(NOTICE + "\n", encoding="utf-8")
    note(f"{out}: {NOTICE}")

    simulate_farmland(out)
    train(scene, training_labels.absolute(), model, init="none", epochs=EPOCHS)
    predict(model, scene, map_path)
    scores = evaluate(map_path, test_labels, imagery=scene)

    image = open_raster(sorted((scene / "S2L2A").iterdir())[2])
    panels = {
        f"Optical image of {image.path.stem}": image.read(image.grid, (3, 2, 1)) / 2200,
        "Training labels": open_raster(training_labels).read(image.grid, codes=True)[0],
        "Map": open_raster(map_path).read(image.grid, codes=True)[0],
        "Held-out labels": open_raster(test_labels).read(image.grid, codes=True)[0],
    }
    draw_panels(picture, f"Simulated farmland: mIoU {scores['miou']:.2f} on held-out ground", panels, COLOURS, CLASSES)
    return scores | {"history": compare_histories(rotations, HISTORY_EPOCHS, folds=2)}
