"""Time to TerraTorch's best validation score on `floods`, both from random weights. Needs TERRAFLOW_TEST_DATA."""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import terraflow
from benchmarks.timing import print_times, processor
from terraflow.training.finetuning import Finetuning

EVERY = 5  # of the training scenes validates


class Reached(Exception):
    pass


def seconds_to(target, scenes, out):
    """With default settings, but that every epoch is scored on all the validation pixels, as the peer's is."""
    summary, start = Finetuning.summary, time.perf_counter()

    def stop_at_the_target(self):
        if self.record.measures[-1] >= target:
            raise Reached
        return summary(self)

    watched = patch.object(Finetuning, "summary", stop_at_the_target)
    with watched, patch("terraflow.training.plan.VALIDATED_PIXELS", 2**30), suppress(Reached):
        terraflow.train(scenes, "labels.tif", out, init="none", config={"validation": scenes[::EVERY]})
        return float("inf")
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the Python of TerraTorch's environment")
    parser.add_argument("--epochs", type=int, default=10, help="of the peer")
    arguments, folder = parser.parse_args(), Path(os.environ["TERRAFLOW_TEST_DATA"], "floods/train")
    print(processor())
    command = [
        arguments.peer,
        Path(__file__).with_name("finetuning_peer.py"),
        folder,
        str(EVERY),
        str(arguments.epochs),
    ]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    epochs = [tuple(map(float, line.split()[1:])) for line in lines if line.startswith("epoch")]
    print("TerraTorch:", ", ".join(f"{score:.3f} after {seconds:.0f} s" for seconds, score in epochs), flush=True)
    seconds, best = max(epochs, key=lambda epoch: epoch[1])
    with tempfile.TemporaryDirectory() as scratch:
        ours = seconds_to(best, sorted(folder.iterdir()), Path(scratch, "model"))
    print_times(f"To a validation mIoU of {best:.3f}", {"TerraTorch": seconds, "terraflow": ours})
