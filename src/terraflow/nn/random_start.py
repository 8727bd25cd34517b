"""Random weights with a head start, for runs that are too short to learn the obvious.

With ordinary random weights, a network has to learn from few labels where in its patch each pixel lay. From this start
it is a convolution: the finest branch of the pyramid hands every 4-pixel cell its own bands.
"""

from collections.abc import Sequence

import torch
from einops import einsum, rearrange, repeat

from terraflow.nn.backbone import Backbone
from terraflow.nn.embedding import TokenEmbedding, positions_of
from terraflow.nn.predictor import Predictor
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import HEAD_SIZE, PATCH
from terraflow.nn.tokenizer import all_codes

CELL = PATCH // 4
# The bands should stand out against the position table, and the blocks should begin by changing little.
BAND_GAIN = 4.0
BLOCK_GAIN = 0.2
CODE_FREQUENCY = 1.5
PLACE_GAIN = 5.0


@torch.no_grad()
def start_encoder_from_cells(backbone: Backbone) -> None:
    """A token's features run by quadrant of the patch, cell of the quadrant, and mixture of the cell's bands."""
    pixels = repeat(torch.eye(16), "cell (qy qx sy sx) -> cell (qy sy y) (qx sx x)", qy=2, qx=2, sy=2, y=CELL, x=CELL)
    for embedding in backbone.embeddings:
        weight = embedding.get_parameter("weight")
        mixture = BAND_GAIN / CELL**2 * _mixture(weight.shape[1], len(weight) // 16)
        weight.copy_(einsum(pixels, mixture, "cell y x, band f -> cell f band y x").flatten(0, 1))

    for name, weight in backbone.named_parameters():
        if name.endswith(("attn.proj.weight", "mlp.fc2.weight")):
            weight.mul_(BLOCK_GAIN)


@torch.no_grad()
def start_from_cells(network: Segmenter) -> None:
    start_encoder_from_cells(network.backbone)
    weights = dict(network.named_parameters())
    width = network.pooling.missing.shape[1]
    same = torch.eye(4)

    # The first doubling sends each quadrant its four cells, and the second each cell its own features.
    first, second = weights["decoder.pyramid.0.0.weight"], weights["decoder.pyramid.0.3.weight"]
    slots, per_cell = len(first) // width, len(second) // 4
    mixture = rearrange(_mixture(len(first) // 16, per_cell), "(slot f) g -> slot f g", slot=slots)
    first.copy_(einsum(same, same, mixture, "q to_q, s to_s, slot f g -> slot q s f to_s g to_q").reshape(first.shape))
    second.copy_(
        einsum(same, 2 * _mixture(per_cell, second.shape[1]), "s to_s, g h -> s g h to_s").reshape(second.shape)
    )


@torch.no_grad()
def start_from_codes(embedding: TokenEmbedding, levels: Sequence[int]) -> None:
    """Neighbouring codes stand for similar patches, so their rows begin as smooth functions of the code."""
    for table, gain in ((embedding.weight, 1.0), (embedding.head, 0.1)):
        waves = all_codes(levels) @ (CODE_FREQUENCY * torch.randn(len(levels), table.shape[1]))
        table.copy_(gain * (waves + 2 * torch.pi * torch.rand(table.shape[1])).sin())


@torch.no_grad()
def start_looking_in_place(network: Predictor, side: int) -> None:
    """Each target begins by attending to its own patch on the other dates, which takes long to learn from nothing."""
    positions = positions_of(network.table(network.vocabularies[0]).positions, side, side)
    common, _ = torch.linalg.qr(torch.stack([positions.mean(dim=0), torch.ones(positions.shape[1])], dim=1))
    _, spreads, directions = torch.linalg.svd(positions - positions @ common @ common.T, full_matrices=False)
    # The later features of a head turn slowly, so they still match across months.
    count = min(HEAD_SIZE // 2, side**2 - 1)
    directions = directions[:count] * PLACE_GAIN * side / spreads[:count].norm()
    for name, weight in network.named_parameters():
        if name.endswith(("cross_attn.q.weight", "cross_attn.kv.weight")):
            weight[: positions.shape[1]].unflatten(0, (-1, HEAD_SIZE))[:, -count:] = directions.flip(0)


def _mixture(inputs: int, outputs: int) -> torch.Tensor:
    return torch.randn(inputs, outputs) / torch.tensor(inputs).sqrt()
