"""What the detail path, the tokens and a longer series cost, from files to map. Generated imagery, random weights."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import terraflow
from benchmarks.mapping import generate_scene, random_model
from benchmarks.timing import print_times, processor, side_by_side

PAPER = {"slots": None, "blend": (1,)}


def job(folder, name, side, dates, **changes):
    if not (scene := folder / f"scene-{dates}").exists():
        generate_scene(scene, side, dates)
    model = random_model(folder / f"{name}-{dates}", "tiny", 224, dates, **changes)
    return partial(terraflow.predict, model, scene, folder / "map.tif")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=800)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        timed = partial(job, Path(scratch), side=arguments.side)
        jobs = {
            "default": timed("default", dates=7),
            "without the detail path": timed("bare", dates=7, **PAPER),
            "the paper's network, on all tokens": timed("paper", dates=7, quota=None, **PAPER),
        }
        print_times("7 dates", side_by_side(jobs, arguments.rounds))
        jobs = {f"{dates} dates": timed("default", dates=dates) for dates in (48, 12)}
        print_times("The default network", side_by_side(jobs, arguments.rounds))
