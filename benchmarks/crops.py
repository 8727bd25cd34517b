"""The pixel model with default settings, scored on test splits. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import terraflow
from terraflow.verbs.history_demo import compare_histories


def iowa(root, out, seed):
    """As in operation: 2023 has no labels, and the test points' history is the model's own."""
    truth, scores = pd.read_csv(root / "iowa/truth.csv").query("year == 2023"), {}
    for history in ("none", "own"):
        model = terraflow.train(
            root / "iowa/train.parquet", "label", out / history, history=history, end="2022-12-31", seed=seed
        )
        for name, end in (("31 May", "2023-05-31"), ("full season", None)):
            terraflow.predict(model, root / "iowa/test.parquet", out / "answers.csv", end=end)
            scores[f"mean F1, {name}, history {history}"] = terraflow.evaluate(out / "answers.csv", truth)["mean_f1"]
    return scores


def france(root, out, seed):
    model = terraflow.train(root / "france/train.parquet", "label", out / "model", seed=seed)
    terraflow.predict(model, root / "france/test.parquet", out / "answers.csv")
    return {"mean F1": terraflow.evaluate(out / "answers.csv", root / "france/truth.csv")["mean_f1"]}


def slovenia(root, out, seed):
    folder = root / "slovenia"
    model = terraflow.train(folder / "scene", folder / "labels-train.tif", out / "model", model="pixel", seed=seed)
    terraflow.predict(model, folder / "scene", out / "map.tif")
    terraflow.predict(model, folder / "scene", out / "float32.tif", config={"precision": "float32"})
    return {
        "mIoU": terraflow.evaluate(out / "map.tif", folder / "labels-test.tif")["miou"],
        "agreement with float32": terraflow.evaluate(out / "map.tif", out / "float32.tif")["accuracy"],
    }


def simulated(_, out, seed):
    scores = {}
    for title, result in compare_histories(out, epochs=None, folds=5, seed=seed).items():
        scores |= {f"{title}: accuracy in {year}": own["accuracy"] for year, own in result["years"].items()}
        scores[f"{title}: crop F1"], scores[f"{title}: spurious flips"] = result["crop_f1"], result["flips"]["spurious"]
        scores[f"{title}: accuracy on converted pixels"] = result["converted"]["accuracy"]
        scores[f"{title}: the year after"] = result["year after"]["accuracy"]
    return scores


if __name__ == "__main__":
    datasets = {each.__name__: each for each in (iowa, france, slovenia, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(datasets), choices=datasets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("out/crops"))
    arguments = parser.parse_args()
    for name in arguments.datasets:
        runs = defaultdict(list)
        for seed in arguments.seeds:
            scores = datasets[name](Path(os.environ["TERRAFLOW_TEST_DATA"]), arguments.out / f"{name}-{seed}", seed)
            for measure, score in scores.items():
                runs[measure].append(score)
        for measure, scores in runs.items():
            print(
                f"{name}, {measure}: {np.mean(scores):.4f}  ({', '.join(f'{each:.3f}' for each in scores)})", flush=True
            )
