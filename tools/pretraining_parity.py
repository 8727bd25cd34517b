"""Check our encoder-decoder's loss and our tokenizers' ids against TerraTorch's, on one date and with random weights.

The two live in separate environments, so there are two steps. `make parity` runs both.

    .venv-peer/bin/python -m tools.pretraining_parity record CASE.npz --part tiny|base|S2L2A|LULC
    .venv/bin/python -m tools.pretraining_parity check CASE.npz
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from tools.parity import CHANNELS, TOLERANCE, noise, random_state

KEYS = {"S2L2A": "sen2l2a", "S1GRD": "sen1grd", "DEM": "dem", "LULC": "lulc"}
VOCABULARIES = {"S2L2A": 15360, "S1GRD": 15360, "LULC": 4375}
SIZES = ("tiny", "base")


def tied(state):
    for key in list(state):
        if key.startswith("decoder_embeddings") and key.endswith(("mod_emb", "pos_emb")):
            state[key] = state[key.replace("decoder", "encoder")]
        elif key.endswith("to_logits.weight"):
            state[key] = state[key.replace("to_logits", "token_emb")]
    return state


def batch():
    """Two samples of different lengths, by modality: pixels, ids, and whether each patch is of use in each role."""
    random = np.random.RandomState(0)
    for name in KEYS:
        roles = random.choice(3, (2, 196), p=[0.8, 0.1, 0.1]) * (name in VOCABULARIES)
        pixels = noise(name, (2, CHANNELS.get(name, 1), 224, 224))
        as_pixels = (random.rand(2, 196) < 0.1) & (name in CHANNELS)
        yield name, pixels, random.randint(VOCABULARIES.get(name, 1), size=(2, 196)), as_pixels, roles == 1, roles == 2


def image(modality):
    if modality == "S2L2A":
        return noise(modality, (1, 12, 224, 224))
    return noise(modality, (1, 10, 28, 28)).argmax(1, True).repeat_interleave(8, 2).repeat_interleave(8, 3)


def tokenizer_state(layout):
    state = random_state(layout)
    # Convolutions are scaled like the matrices that they are, or every digit would be at its extreme.
    for key in ("encoder.proj.weight", "quant_proj.weight"):
        state[key] = state[key] / state[key][0].norm() * (0.3 if "quant" in key else 6)
    return state


def peer_losses(size):
    from terratorch.models.backbones.terramind.model import terramind, tm_utils
    from terratorch.models.backbones.terramind.model.modality_info import MODALITY_INFO
    from terratorch.registry import FULL_MODEL_REGISTRY

    entries = {}
    for name, pixels, ids, as_pixels, as_tokens, targets in batch():
        if name in CHANNELS:
            entries[f"untok_{KEYS[name]}@224"] = (pixels, as_pixels, np.zeros_like(targets))
        if name in VOCABULARIES:
            entries[f"tok_{KEYS[name]}@224"] = (torch.from_numpy(ids), as_tokens, targets)
    parts = {
        f"{side}_embeddings": {
            key: build(image_size=224, **MODALITY_INFO[key])
            for key in entries
            if (build := MODALITY_INFO[key][f"{side}_embedding"])
        }
        for side in ("encoder", "decoder")
    }
    if size == "tiny":
        norm = partial(tm_utils.LayerNorm, eps=1e-6, bias=False)
        peer = terramind.TerraMind(
            **parts, modality_info=MODALITY_INFO, dim=192, num_heads=3, decoder_depth=4, norm_layer=norm
        )
    else:
        peer = FULL_MODEL_REGISTRY.build(f"terramind_v1_{size}_encdec", **parts, modality_info=MODALITY_INFO)
    layout = {key: list(tensor.shape) for key, tensor in peer.state_dict().items()}
    peer.load_state_dict(tied(random_state(layout)))

    inputs = {}
    for key, (tensor, used, targets) in entries.items():
        counts = np.zeros((2, 196), np.int32)
        counts[[0, 1], targets.argmax(axis=1)] = targets.sum(axis=1)
        masks = {"input_mask": ~used, "target_mask": ~targets, "decoder_attention_mask": counts}
        inputs[key] = {"tensor": tensor} | {name: torch.from_numpy(mask) for name, mask in masks.items()}
    total, each = peer.eval()(inputs, 196, 128)
    return layout, [float(total), *(float(each[f"tok_{KEYS[name]}@224"]) for name in VOCABULARIES)]


def peer_ids(modality):
    from terratorch.registry import FULL_MODEL_REGISTRY

    peer = FULL_MODEL_REGISTRY.build(f"terramind_v1_tokenizer_{modality.lower()}", pretrained=False)
    wanted = ("encoder.", "quant_proj.")
    layout = {key: list(tensor.shape) for key, tensor in peer.state_dict().items() if key.startswith(wanted)}
    peer.load_state_dict(tokenizer_state(layout), strict=False)
    return layout, peer.eval().encode(image(modality))[2].flatten().numpy()


def our_losses(path):
    from terraflow.data.observations import Observations
    from terraflow.models.foundation import class_planes
    from terraflow.models.terramind.whole import read_foundation
    from terraflow.nn.predictor import modality_loss, summed_losses
    from terraflow.training.pretraining.drawing import Draw, Drawer
    from terraflow.training.pretraining.masking import Masker

    names, pixels, *per_patch = zip(*batch(), strict=True)
    ids, as_pixels, as_tokens, targets = (np.stack(part, axis=1)[:, :, None] for part in per_patch)
    forms = (tuple(name in known for name in names) for known in (CHANNELS, VOCABULARIES))
    unscaled = {name: class_planes(list(range(CHANNELS.get(name, 1))), False) for name in names}
    drawer = Drawer(unscaled, Masker("random", 1, 1, 1, 0, *forms), 1, 224, torch.float32)
    draws = []
    for row in range(2):
        valid = np.ones((1, 224, 224), bool)
        window = {
            name: Observations(own[row, None].numpy(), valid, None, ()) for name, own in zip(names, pixels, strict=True)
        }
        inputs = np.stack([as_pixels[row], as_tokens[row]])
        draws.append(Draw(window, np.zeros((4, 1), int), np.full((4, 1), 30.0), ids[row], inputs, targets[row]))
    masked = drawer.batch(draws)
    scores = read_foundation(path).network(masked)
    means = summed_losses(scores, masked) / torch.tensor([len(each) for each in scores.values()])
    return [float(modality_loss(scores, masked)), *means.tolist()]


def our_ids(path, modality):
    from terraflow.data.observations import Observations
    from terraflow.models.terramind.tokenizers import VOCABULARIES, read_tokenizer

    vocabulary, values = VOCABULARIES[modality], image(modality).numpy()
    mean, std = (np.array(numbers)[:, None, None] for numbers in (vocabulary.reads.mean, vocabulary.reads.std))
    values = values if vocabulary.one_hot else values * std + mean
    layer = Observations(values, np.ones((1, 224, 224), bool), None, vocabulary.reads.bands)
    return read_tokenizer(path, modality).ids(vocabulary.patches(layer, np.arange(1))).flatten().numpy()


@torch.no_grad()
def record(case, part):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    layout, expected = peer_losses(part) if part in SIZES else peer_ids(part)
    np.savez_compressed(case, part=part, layout=json.dumps(layout), expected=expected)


def state_of(case):
    stored = np.load(case)
    layout = json.loads(str(stored["layout"]))
    return tied(random_state(layout)) if stored["part"] in SIZES else tokenizer_state(layout)


@torch.no_grad()
def compare(case):
    """Ours and theirs: the whole loss and each modality's, or the ids."""
    stored = np.load(case)
    part = str(stored["part"])
    with tempfile.TemporaryDirectory() as folder:
        torch.save(state_of(case), path := Path(folder, "random.pt"))
        return np.array(our_losses(path) if part in SIZES else our_ids(path, part)), stored["expected"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["record", "check"])
    parser.add_argument("case", type=Path)
    parser.add_argument("--part", default="tiny", choices=[*SIZES, "S2L2A", "LULC"])
    arguments = parser.parse_args()
    if arguments.step == "record":
        record(arguments.case, arguments.part)
    else:
        ours, theirs = compare(arguments.case)
        error = np.abs(ours - theirs).max()
        print(f"Largest difference from TerraTorch in {len(ours)} numbers, {len(set(theirs))} distinct: {error:.1e}")
        sys.exit(0 if error <= TOLERANCE else 1)
