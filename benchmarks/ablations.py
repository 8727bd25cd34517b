"""The TerraFlow paper's ablations on small real series, from random weights. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import time
from pathlib import Path

import terraflow
from benchmarks.accuracy import crop_yield, slovenia
from benchmarks.timing import processor

ALL_TOKENS = {"token_share": 1}
VARIANTS = {
    "early": ALL_TOKENS,
    "late": ALL_TOKENS | {"fusion": "late"},
    "shuffled": ALL_TOKENS | {"shuffle_dates": True},
    "third": {"token_share": 1 / 3},
}
DATASETS = {"slovenia": (slovenia, "classify", "miou"), "yield": (crop_yield, "regress", "rmse")}
# As many as the paper's benchmarks take.
DATES = 7


def measure(name, variant, out, seed):
    dataset, task, score = DATASETS[name]
    scenes, labels, test_scenes, test_labels = dataset(Path(os.environ["TERRAFLOW_TEST_DATA"]))
    start, config = time.perf_counter(), VARIANTS[variant] | {"dates": DATES, "seasonal_path": False}
    model = terraflow.train(scenes, labels, out / "model", task=task, init="none", seed=seed, config=config)
    minutes = (time.perf_counter() - start) / 60
    terraflow.predict(model, test_scenes, out / "maps")
    result = terraflow.evaluate(out / "maps", test_labels)[score]
    print(f"{name}, {variant}, seed {seed}: {score} {result:.3f}, trained in {minutes:.1f} min", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(DATASETS), choices=DATASETS)
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("out/ablations"))
    arguments = parser.parse_args()
    print(processor())
    for seed in arguments.seeds:
        for name in arguments.datasets:
            for variant in arguments.variants:
                measure(name, variant, arguments.out / f"{name}-{variant}-{seed}", seed)
