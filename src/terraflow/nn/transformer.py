"""The stack of blocks. Parameters are named as in TerraMind's checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.attention import Attention
from terraflow.nn.sizes import Size

if TYPE_CHECKING:
    from jaxtyping import Float


class Norm(nn.Module):
    """Layer normalisation whose bias is stored but never trained, as in TerraMind."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Buffer(torch.zeros(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, self.weight.shape, self.weight, self.bias, eps=1e-6)


class Mlp(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.fc1 = nn.Linear(size.width, size.hidden, bias=not size.gated)
        self.fc2 = nn.Linear(size.hidden, size.width, bias=not size.gated)
        self.fc3 = nn.Linear(size.width, size.hidden, bias=False) if size.gated else None

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.fc1(tokens)
        hidden = functional.gelu(hidden) if self.fc3 is None else functional.silu(hidden) * self.fc3(tokens)
        return cast(Tensor, self.fc2(hidden))


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm1 = Norm(size.width)
        self.attn = Attention(size.width, bias=not size.gated, head_size=size.head_size)
        self.norm2 = Norm(size.width)
        self.mlp = Mlp(size)

    def forward(self, tokens: Tensor, turn: Tensor | None, bias: Tensor | None) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens), turn, bias)
        return cast(Tensor, tokens + self.mlp(self.norm2(tokens)))


class Transformer(nn.Module):
    """Returns the output of the tapped blocks. Only the last block's is normalised."""

    def __init__(self, size: Size, taps: Sequence[int]) -> None:
        super().__init__()
        self.taps = taps
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.depth))
        self.norm = Norm(size.width)

    def forward(
        self,
        tokens: Float[Tensor, "batch token width"],
        turn: Float[Tensor, "2 batch 1 token feature"] | None,
        bias: Float[Tensor, "batch 1 1 token"] | None = None,
    ) -> tuple[Float[Tensor, "batch token width"], ...]:
        tapped = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, turn, bias)
            if index in self.taps:
                tapped.append(self.norm(tokens) if index == len(self.blocks) - 1 else tokens)
        return tuple(tapped)
