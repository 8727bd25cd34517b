"""`floods` as a risk task and `yield` as values, with defaults and from random weights. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import shutil
import time
from pathlib import Path

import terraflow
from benchmarks.accuracy import crop_yield, floods
from benchmarks.timing import processor

EVENT = "2020-01-15"


def scored(dataset, out, seed, task, model="tiny", init="none", **event):
    scenes, labels, test_scenes, test_labels = dataset(Path(os.environ["TERRAFLOW_TEST_DATA"]))
    start = time.perf_counter()
    model = terraflow.train(scenes, labels, out / "model", task=task, model=model, init=init, seed=seed, **event)
    minutes = (time.perf_counter() - start) / 60
    maps = terraflow.predict(model, test_scenes, out / "maps", **event)
    scores = terraflow.evaluate(out / "maps", test_labels)
    figures = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
    print(f"{out.name}: {figures}; trained in {minutes:.1f} min", flush=True)
    return model, test_scenes, maps


def risk(out, seed):
    model, scenes, maps = scored(floods, out, seed, "risk", event_date=EVENT)
    later = shutil.ignore_patterns("2020-02-*")
    shutil.rmtree(out / "before", ignore_errors=True)
    copies = [shutil.copytree(scene, out / "before" / scene.name, ignore=later) for scene in scenes]
    again = terraflow.predict(model, copies, out / "again", event_date=EVENT)
    same = sum(first.read_bytes() == second.read_bytes() for first, second in zip(maps, again, strict=True))
    print(f"Without the later files, {same} of {len(maps)} maps are the same to the byte.")


def values(out, seed):
    scored(crop_yield, out, seed, "regress")


def pixel_values(out, seed):
    scored(crop_yield, out, seed, "regress", model="pixel")


if __name__ == "__main__":
    tasks = {each.__name__: each for each in (risk, values, pixel_values)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(tasks), choices=tasks)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("out/risk-and-values"))
    arguments = parser.parse_args()
    print(processor())
    for name in arguments.tasks:
        for seed in arguments.seeds:
            tasks[name](arguments.out / f"{name}-{seed}", seed)
