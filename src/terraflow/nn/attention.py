"""Attention that knows the days between tokens (temporal RoPE)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.sizes import HEAD_SIZE

if TYPE_CHECKING:
    from jaxtyping import Float

QUERIES_AT_ONCE = 256
# Finite, so that a sample without any token yields numbers to discard and not NaN.
SHUT_OUT = -1e9


def rotations(days: Float[Tensor, "batch token"]) -> Float[Tensor, "2 batch 1 token feature"]:
    """Cosine and sine of the angle by which each pair of query and key features turns (TerraFlow, eq. 2).

    The sine carries the sign that it has in the rotation matrix, so `rotate` needs no negation.
    """
    rates = 10_000.0 ** (-torch.arange(0, HEAD_SIZE, 2, device=days.device) / HEAD_SIZE)
    angles = days[:, None, :, None] * rates
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.stack([cos, cos], dim=-1), torch.stack([-sin, sin], dim=-1)]).flatten(-2)


def rotate(
    features: Float[Tensor, "batch head token feature"], turn: Float[Tensor, "2 batch 1 token feature"]
) -> Float[Tensor, "batch head token feature"]:
    # A matrix product swaps each pair exactly, and several times faster than strided copies do.
    swap = torch.eye(HEAD_SIZE, device=features.device).view(-1, 2, HEAD_SIZE).flip(1).flatten(0, 1)
    return features * turn[0] + (features @ swap.to(features.dtype)) * turn[1]


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value, bias)
    # On a CPU, plain bfloat16 matrix products that fit the cache beat PyTorch's fused kernel.
    query, parts = query * query.shape[-1] ** -0.5, []
    for start in range(0, query.shape[2], QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        scores = query[:, :, rows] @ key.mT
        if bias is not None:
            scores = scores + bias.expand(-1, -1, query.shape[2], -1)[:, :, rows]
        parts.append(scores.softmax(dim=-1) @ value)
    return torch.cat(parts, dim=2)


def _mix(
    parts: Sequence[Tensor], heads: int, query_turn: Tensor | None, key_turn: Tensor | None, bias: Tensor | None
) -> Tensor:
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
    if query_turn is not None and key_turn is not None:
        query, key = rotate(query, query_turn.to(query.dtype)), rotate(key, key_turn.to(key.dtype))
    return attend(query, key, value, None if bias is None else bias.to(query.dtype)).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    def __init__(self, width: int, bias: bool, head_size: int = HEAD_SIZE) -> None:
        super().__init__()
        self.heads = width // head_size
        self.qkv = nn.Linear(width, 3 * width, bias)
        self.proj = nn.Linear(width, width, bias)

    def forward(
        self,
        tokens: Float[Tensor, "batch token width"],
        turn: Float[Tensor, "2 batch 1 token feature"] | None,
        bias: Float[Tensor, "batch 1 #token token"] | None,
    ) -> Float[Tensor, "batch token width"]:
        return cast(Tensor, self.proj(_mix(self.qkv(tokens).chunk(3, dim=2), self.heads, turn, turn, bias)))


class CrossAttention(nn.Module):
    def __init__(self, width: int, bias: bool) -> None:
        super().__init__()
        self.heads = width // HEAD_SIZE
        self.q = nn.Linear(width, width, bias)
        self.kv = nn.Linear(width, 2 * width, bias)
        self.proj = nn.Linear(width, width, bias)

    def forward(
        self,
        queries: Float[Tensor, "batch query width"],
        turn: Float[Tensor, "2 batch 1 query feature"],
        context: Float[Tensor, "batch token width"],
        context_turn: Float[Tensor, "2 batch 1 token feature"],
        bias: Float[Tensor, "batch 1 1 token"] | None,
    ) -> Float[Tensor, "batch query width"]:
        parts = self.q(queries), *self.kv(context).chunk(2, dim=2)
        return cast(Tensor, self.proj(_mix(parts, self.heads, turn, context_turn, bias)))
