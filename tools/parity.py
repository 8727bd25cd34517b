"""Check our encoder against TerraTorch's TerraMind, layer by layer, on one date.

The two live in separate environments, so there are two steps. `make parity` runs both.

    .venv-peer/bin/python tools/parity.py record CASE.npz --size tiny [--checkpoint TerraMind_v1_tiny.pt]
    .venv/bin/python tools/parity.py check CASE.npz [--checkpoint TerraMind_v1_tiny.pt]

Without a checkpoint every weight and bias is random, drawn from its key's name, so a case needs to hold none of them.
"""

import argparse
import json
import os
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch

CHANNELS = {"S2L2A": 12, "S1GRD": 2, "DEM": 1}
# TerraMind's own window, and one for which the position table is resized.
SHAPES = ((224, 224), (96, 96))
TOLERANCE = 1e-4


def noise(name, shape):
    # NumPy promises that this generator's stream never changes.
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


def random_state(layout):
    state = {}
    for key, shape in layout.items():
        if "norm" in key and key.endswith("weight"):
            state[key] = 1 + 0.2 * noise(key, shape)
        else:
            state[key] = noise(key, shape) * (shape[1] ** -0.5 if len(shape) == 2 else 0.2)
    return state


def images(shape):
    return {name: noise(name, (1, channels, *shape)) for name, channels in CHANNELS.items()}


def thinned(layers, values):
    """About `values` numbers of each layer, evenly spread over tokens and features."""
    flat = torch.stack(list(layers)).flatten(1)
    return flat[:, torch.linspace(0, flat.shape[1] - 1, min(values, flat.shape[1])).long()].numpy()


@torch.no_grad()
def record(case, size, checkpoint, values):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    from importlib.metadata import version

    from terratorch.registry import BACKBONE_REGISTRY

    peer = BACKBONE_REGISTRY.build(
        f"terramind_v1_{size}", pretrained=False, modalities=list(CHANNELS), merge_method=None
    )
    layout = {key: list(tensor.shape) for key, tensor in peer.state_dict().items()}
    state = torch.load(checkpoint, map_location="cpu", weights_only=True) if checkpoint else random_state(layout)
    peer.load_state_dict({key: state[key] for key in layout})
    outputs = {str(shape): thinned(peer.eval()(images(shape)), values) for shape in SHAPES}
    np.savez_compressed(case, layout=json.dumps(layout), terratorch=version("terratorch"), **outputs)


@torch.no_grad()
def worst_error(case, checkpoint=None):
    """The largest difference in any layer, relative to that layer's largest value."""
    import terraflow

    stored = np.load(case)
    with tempfile.TemporaryDirectory() as folder:
        if checkpoint is None:
            checkpoint = Path(folder, "random.pt")
            torch.save(random_state(json.loads(str(stored["layout"]))), checkpoint)
        encoder = terraflow.Encoder.from_pretrained(checkpoint, modalities=list(CHANNELS))
    errors = []
    for shape in SHAPES:
        day = torch.tensor([[8000]])
        layers = encoder({name: terraflow.Series(image[:, None], day) for name, image in images(shape).items()})
        theirs = stored[str(shape)]
        errors += list(np.abs(thinned(layers, theirs.shape[1]) - theirs).max(axis=1) / np.abs(theirs).max(axis=1))
    return float(np.max(errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["record", "check"])
    parser.add_argument("case", type=Path)
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--values", type=int, default=10**9, help="how many numbers of each layer to store")
    arguments = parser.parse_args()
    if arguments.step == "record":
        record(arguments.case, arguments.size, arguments.checkpoint, arguments.values)
    else:
        error = worst_error(arguments.case, arguments.checkpoint)
        print(f"Largest relative difference from TerraTorch in any layer: {error:.1e} (allowed: {TOLERANCE:.0e})")
        sys.exit(0 if error <= TOLERANCE else 1)
