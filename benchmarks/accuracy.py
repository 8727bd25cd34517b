"""Train with default settings from random weights, map, and score on the test split. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import time
from pathlib import Path

import terraflow
from benchmarks.timing import processor


def floods(root):
    test = sorted(root.glob("floods/test/*"))
    return sorted(root.glob("floods/train/*")), "labels.tif", test, [scene / "labels.tif" for scene in test]


def slovenia(root):
    folder = root / "slovenia"
    return folder / "scene", folder / "labels-train.tif", folder / "scene", folder / "labels-test.tif"


def measure(dataset, root, out, seed):
    scenes, labels, test_scenes, test_labels = dataset(root)
    start = time.perf_counter()
    model = terraflow.train(scenes, labels, out / "model", model="tiny", init="none", seed=seed)
    minutes = (time.perf_counter() - start) / 60
    terraflow.predict(model, test_scenes, out / "maps")
    exact = terraflow.predict(model, test_scenes, out / "float32", config={"precision": "float32"})
    scores = terraflow.evaluate(out / "maps", test_labels)
    agreement = terraflow.evaluate(out / "maps", exact)["accuracy"]
    print(
        f"{dataset.__name__}, seed {seed}: mIoU {scores['miou']:.4f}, accuracy {scores['accuracy']:.4f}, "
        f"trained in {minutes:.1f} min; the fast path agrees with float32 on {agreement:.2%} of pixels",
        flush=True,
    )


if __name__ == "__main__":
    datasets = {"floods": floods, "slovenia": slovenia}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(datasets), choices=datasets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("out/accuracy"))
    arguments = parser.parse_args()
    print(processor())
    for name in arguments.datasets:
        for seed in arguments.seeds:
            measure(datasets[name], Path(os.environ["TERRAFLOW_TEST_DATA"]), arguments.out / f"{name}-{seed}", seed)
