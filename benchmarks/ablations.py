"""The TerraFlow paper's ablations on `slovenia`, from random weights. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import time
from pathlib import Path

import terraflow
from benchmarks.accuracy import slovenia
from benchmarks.timing import processor

ALL_TOKENS = {"token_share": 1}
VARIANTS = {
    "early": ALL_TOKENS,
    "late": ALL_TOKENS | {"fusion": "late"},
    "shuffled": ALL_TOKENS | {"shuffle_dates": True},
    "third": {"token_share": 1 / 3},
}
# As many as the paper's benchmarks take.
DATES = 7


def measure(variant, out, seed):
    scenes, labels, test_scenes, test_labels = slovenia(Path(os.environ["TERRAFLOW_TEST_DATA"]))
    start, config = (
        time.perf_counter(),
        VARIANTS[variant] | {"dates": DATES, "detail_path": False, "use_all_labels": False},
    )
    model = terraflow.train(scenes, labels, out / "model", init="none", seed=seed, config=config)
    minutes = (time.perf_counter() - start) / 60
    terraflow.predict(model, test_scenes, out / "maps")
    result = terraflow.evaluate(out / "maps", test_labels)["miou"]
    print(f"{variant}, seed {seed}: mIoU {result:.3f}, trained in {minutes:.1f} min", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("out/ablations"))
    arguments = parser.parse_args()
    print(processor())
    for seed in arguments.seeds:
        for variant in arguments.variants:
            measure(variant, arguments.out / f"{variant}-{seed}", seed)
