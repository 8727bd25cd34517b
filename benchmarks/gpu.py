"""Check and time the network on a GPU. Needs only torch and einops:

PYTHONPATH=src python -m benchmarks.gpu
"""

import argparse
from functools import partial

import torch
from torch.nn import functional

from benchmarks.timing import print_times, side_by_side
from benchmarks.workload import CHANNELS, CLASSES, DATES, QUOTA, WINDOW, random_inputs
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import SIZES
from terraflow.nn.tokens import Selection


@torch.no_grad()
def infer(network, inputs, bfloat16=True, selection=None):
    with torch.autocast(next(network.parameters()).device.type, torch.bfloat16, enabled=bfloat16):
        return sum(network.eval()(inputs, selection))


def step(network, optimizer, inputs, targets, bfloat16=True, selection=None):
    with torch.autocast(targets.device.type, torch.bfloat16, enabled=bfloat16):
        loss = sum(functional.cross_entropy(scores, targets) for scores in network.train()(inputs, selection))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def clouded(inputs):
    """A third of the optical images lost at random, so that lengths differ and attention needs a mask."""
    optical = inputs["S2L2A"]
    valid = torch.rand(optical.days.shape, device=optical.days.device) > 1 / 3
    return inputs | {"S2L2A": optical._replace(valid=valid)}


def measure(size, device, batch, rounds):
    torch.manual_seed(0)
    early, late = (Segmenter(SIZES[size], CHANNELS, CLASSES, fusion).to(device) for fusion in ("early", "late"))
    slots = dict.fromkeys(CHANNELS, tuple(range(0, 20 * DATES, 20)))
    default = Segmenter(SIZES[size], CHANNELS, CLASSES, slots=slots).to(device)
    inputs = random_inputs(batch, device)
    cloudy = clouded(inputs)
    finish = torch.cuda.synchronize if device == "cuda" else lambda: None

    for name, case in (("clear", inputs), ("cloudy", cloudy)):
        exact = infer(early, case, bfloat16=False)
        error = (infer(early, case) - exact).norm() / exact.norm()
        print(f"{size}, {name}: relative error of bfloat16 {error:.1e}")
        assert error < 0.05

    jobs = {
        "late fusion, float32": partial(infer, late, inputs, bfloat16=False),
        "late fusion, bfloat16": partial(infer, late, inputs),
        "early fusion, float32": partial(infer, early, inputs, bfloat16=False),
        "early fusion, bfloat16": partial(infer, early, inputs),
        "early fusion, bfloat16, cloudy": partial(infer, early, cloudy),
        "the default network, bfloat16": partial(infer, default, inputs, selection=Selection(QUOTA)),
    }
    title = f"{size}, {batch} windows of {WINDOW} px on {DATES} dates"
    print_times(f"Inference, {title}", side_by_side(jobs, rounds, finish))

    targets = torch.randint(CLASSES, (batch, WINDOW, WINDOW), device=device)
    train_early, train_late, train_default = (
        partial(step, network, torch.optim.AdamW(network.parameters(), 1e-4, fused=True), inputs, targets)
        for network in (early, late, default)
    )
    jobs = {
        "late fusion, bfloat16": train_late,
        "early fusion, float32": partial(train_early, bfloat16=False),
        "early fusion, bfloat16": train_early,
        "early fusion, bfloat16, a third of the tokens": partial(train_early, selection=Selection(share=1 / 3)),
        "the default network, bfloat16": partial(train_default, selection=Selection(QUOTA)),
    }
    print_times(f"Training step, {title}", side_by_side(jobs, rounds, finish))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["tiny", "base"], choices=SIZES)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu only tries the script out")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU", "torch", torch.__version__)
    for size in arguments.sizes:
        measure(size, arguments.device, arguments.batch, arguments.rounds)
