"""What pretraining from random weights learns, and what it is worth. Real data needs TERRAFLOW_TEST_DATA."""

import argparse
import json
import os
import time
from pathlib import Path
from statistics import mean

import terraflow
from benchmarks.accuracy import crop_yield
from benchmarks.risk_and_values import scored
from benchmarks.simulated_archives import cycling_scenes
from benchmarks.timing import processor


def pretrain(scenes, out, masking="tds", tokens=None):
    start = time.perf_counter()
    terraflow.pretrain(
        scenes, out, model="tiny", init="none", masking=masking, config={"pretraining": {"tokens": tokens}}
    )
    print(f"{out.name}: pretrained in {(time.perf_counter() - start) / 60:.1f} min")
    for name, losses in json.loads((out / "config.json").read_text())["held_out"].items():
        print(f"  {name}:", ", ".join(f"{kind} {loss:.3f}" for kind, loss in losses.items()), flush=True)
    return out


def simulated(out, tokens):
    pretrain(cycling_scenes(100), out / "simulated", tokens=tokens or 10**6)


def floods(out, tokens):
    root = Path(os.environ["TERRAFLOW_TEST_DATA"], "floods")
    scenes, test = sorted(root.glob("train/*")), sorted(root.glob("test/*"))
    for start, init in (("pretrained", pretrain(scenes, out / "floods", tokens=tokens)), ("scratch", "none")):
        scores = []
        for seed in range(3):
            model = terraflow.train(scenes[::11], "labels.tif", out / f"{start}-{seed}", init=init, seed=seed)
            terraflow.predict(model, test, model / "maps")
            scores.append(terraflow.evaluate(model / "maps", [scene / "labels.tif" for scene in test])["miou"])
        print(f"floods from {start}: mIoU {mean(scores):.4f} of", *(f"{each:.4f}" for each in scores), flush=True)


def strategies(out, tokens):
    root = Path(os.environ["TERRAFLOW_TEST_DATA"])
    for name, pattern in (("yield", "yield/train/*/"), ("flanders", "flanders/*/")):
        for masking in ("tds", "random"):
            model = pretrain(sorted(root.glob(pattern)), out / f"{name}-{masking}", masking, tokens)
            if name == "yield":
                scored(crop_yield, out / f"yield-from-{masking}", 0, "regress", init=model)


if __name__ == "__main__":
    studies = {each.__name__: each for each in (simulated, floods, strategies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", default=list(studies), choices=studies)
    parser.add_argument("--tokens", type=int, help="in place of the default")
    parser.add_argument("--out", type=Path, default=Path("out/pretraining"))
    arguments = parser.parse_args()
    print(processor())
    for study in arguments.studies:
        studies[study](arguments.out, arguments.tokens)
