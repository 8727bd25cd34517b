"""What a pretrained model has learned of time, on hidden dates of held-out ground."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np
import torch
from einops import rearrange
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from terraflow.data.observations import DAY_ZERO
from terraflow.models.foundation import HeldOut, Vocabulary
from terraflow.nn.predictor import Predictor, summed_losses
from terraflow.nn.sizes import PATCH
from terraflow.nn.tokenizer import all_codes
from terraflow.training.pretraining.drawing import Draw, Drawer
from terraflow.training.pretraining.store import HIDDEN
from terraflow.training.pretraining.stream import Stream
from terraflow.training.pretraining.tokenizers import Codec

BATCHES = 16
EXAMPLES = 3


@torch.no_grad()
def held_out_losses(network: Predictor, stream: Stream, codecs: Mapping[str, Codec]) -> dict[str, HeldOut]:
    """`stream` splits time, whichever way the model was trained, so that strategies can be compared."""
    drawer, random = stream.drawer, np.random.default_rng(0)
    sums = torch.zeros(2, len(drawer.predicted))
    pairs: dict[str, list[np.ndarray]] = defaultdict(list)
    for number in range(BATCHES):
        draws = stream.draws(number)
        for case, own in enumerate((draws, [draw.with_shuffled_dates(random) for draw in draws])):
            batch = move_data_to_device(drawer.batch(own), network.mask_token.device)
            sums[case] += summed_losses(network(batch), batch).cpu()
        for name in drawer.predicted:
            pairs[name] += [_with_nearest(draw, list(drawer.modalities).index(name)) for draw in draws]

    losses = {}
    for name, (true, shuffled) in zip(drawer.predicted, sums.T.tolist(), strict=True):
        ids, copies = np.concatenate(pairs[name], axis=1)
        if len(ids) and not drawer.modalities[name].static:
            counts = codecs[name].counts.cpu().numpy() + 0.5
            guesses = counts[ids] / counts.sum()
            # The copy is trusted just as far as suits it best on these very targets.
            trust = np.linspace(0, 0.99, 100)[:, None] * (copies != HIDDEN)
            copying = -np.log(trust * (copies == ids) + (1 - trust) * guesses).mean(axis=1)
            losses[name] = HeldOut(
                true_dates=true / len(ids),
                shuffled_dates=shuffled / len(ids),
                nearest_date=copying.min(),
                guessing=copying[0],
            )
    return losses


def _with_nearest(draw: Draw, row: int) -> np.ndarray:
    """The ids of a modality's targets, and those of the same patches at the nearest input step where they are clear."""
    steps, patches = draw.targets[row].nonzero()
    usable = draw.input_steps[:, None] & (draw.ids[row][:, patches] != HIDDEN)
    nearest = np.where(usable, np.abs(draw.days[row, :, None] - draw.days[row, steps]), np.inf).argmin(axis=0)
    return np.stack(
        [draw.ids[row, steps, patches], np.where(usable.any(axis=0), draw.ids[row, nearest, patches], HIDDEN)]
    )


@torch.no_grad()
def examples(network: Predictor, stream: Stream, codecs: Mapping[str, Codec]) -> list[dict[str, np.ndarray]]:
    """Rows of captioned images: the input dates, a hidden date, its tokens decoded, and the prediction decoded."""
    drawer, rows = stream.drawer, []
    draws = sorted(stream.draws(0), key=lambda draw: -(draw.ids[:, :-1] != HIDDEN).mean())
    for name in (name for name in drawer.predicted if not drawer.modalities[name].static):
        row = list(drawer.modalities).index(name)
        found = [draw for draw in draws if draw.targets[row].any()]
        rows += [
            _example(network, drawer, draw, name, codecs[name]) for draw in found[: max(EXAMPLES // len(codecs), 1)]
        ]
    return rows


def _example(network: Predictor, drawer: Drawer, draw: Draw, name: str, codec: Codec) -> dict[str, np.ndarray]:
    row, layer = list(drawer.modalities).index(name), draw.window[name]
    days = layer.days
    assert days is not None
    step, targets = draw.targets[row].sum(axis=1).argmax(), np.zeros_like(draw.targets)
    targets[row, step] = True
    batch = move_data_to_device(drawer.batch([replace(draw, targets=targets)]), network.mask_token.device)
    codes = all_codes(codec.vocabulary.levels).to(network.mask_token.device)
    expected = network(batch)[name].softmax(dim=1) @ codes

    def observed(step: int, role: str) -> dict[str, Tensor]:
        image = draw.images[row, [step]]
        day = DAY_ZERO + timedelta(int(days[image[0]]))
        return {f"{name}, {day}: {role}": codec.vocabulary.patches(layer, image)[0]}

    panels: dict[str, Tensor] = {}
    for seen in np.flatnonzero(draw.input_steps & (draw.images[row] >= 0))[-3:].tolist():
        panels |= observed(seen, "input")
    panels |= observed(int(step), "hidden")
    panels["its tokens, decoded"] = codec.painter(codes[torch.from_numpy(draw.ids[row, step].clip(0)).long()])
    panels["the prediction, decoded"] = codec.painter(expected)
    side = drawer.window // PATCH
    return {
        caption: _shown(rearrange(patches.cpu(), "(r k) c (y x) -> c (r y) (k x)", r=side, y=PATCH), codec.vocabulary)
        for caption, patches in panels.items()
    }


def _shown(image: Tensor, vocabulary: Vocabulary) -> np.ndarray:
    """Three planes: true colour where there is some."""
    bands = vocabulary.reads.bands
    if vocabulary.one_hot:
        return np.stack([image.argmax(dim=0).float().numpy()] * 3)
    colours = next(
        (each for each in (("B04", "B03", "B02"), ("RED", "GREEN", "BLUE")) if set(each) <= set(bands)), bands
    )
    return image[[bands.index(colours[plane % len(colours)]) for plane in range(3)]].numpy()
