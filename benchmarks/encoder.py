"""The encoder on a CPU, from standardised pixels to the tapped layers: the default engine against plain PyTorch."""

import argparse
import copy
import os
import tempfile
from functools import partial

import torch

from benchmarks.timing import print_times, processor, side_by_side
from benchmarks.workload import CHANNELS, random_inputs
from terraflow.mapping.compiled import Compiled
from terraflow.mapping.engine import TRANSFORMER_AXES
from terraflow.models.precision import has_bfloat16
from terraflow.nn.backbone import Backbone
from terraflow.nn.sizes import SIZES


@torch.no_grad()
def encode(backbone, inputs, bfloat16=False):
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        return backbone.encode(backbone.tokenize(inputs))[-1]


def measure(size, rounds):
    plain, inputs = Backbone(SIZES[size], CHANNELS, SIZES[size].taps).eval(), random_inputs(1)
    fast = copy.deepcopy(plain)
    fast.transformer = Compiled(fast.transformer, TRANSFORMER_AXES, size, has_bfloat16(torch.device("cpu")))
    jobs = {
        "PyTorch float32": partial(encode, plain, inputs),
        "PyTorch bfloat16": partial(encode, plain, inputs, bfloat16=True),
        "default engine": partial(encode, fast, inputs),
    }
    print_times(f"{size}, one 224 px window", side_by_side(jobs, rounds))
    exact = encode(plain, inputs)
    print(f"  relative error of the default engine: {(encode(fast, inputs) - exact).norm() / exact.norm():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["tiny", "base"], choices=SIZES)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    print(f"{processor()}, bfloat16 instructions: {has_bfloat16(torch.device('cpu'))}")
    with tempfile.TemporaryDirectory() as os.environ["TERRAFLOW_CACHE"]:
        for size in arguments.sizes:
            measure(size, arguments.rounds)
