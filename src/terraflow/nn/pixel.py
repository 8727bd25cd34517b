"""The crop paper's pixel classifier: a Transformer for each source, and one head over them and the history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from terraflow.nn.history import HistoryEncoder, sinusoids
from terraflow.nn.sizes import Size
from terraflow.nn.steps import Steps
from terraflow.nn.transformer import Transformer

if TYPE_CHECKING:
    from jaxtyping import Float, Int

STATIC_WIDTH = 16
DROPOUT = 0.1
# The linear path has thousands of inputs, and learns this much slower than the rest.
LINEAR_GAIN = 0.2


class PixelInputs(NamedTuple):
    sources: list[Steps]
    static: Float[Tensor, "batch band"]  # ends with a constant, so that it is never empty
    tokens: Int[Tensor, "batch year"]
    confidence: Float[Tensor, "batch year"]


class SourceEncoder(nn.Module):
    def __init__(self, size: Size, bands: int, steps: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(2 * bands, size.width)
        self.positions = nn.Buffer(sinusoids(steps, size.width), persistent=False)
        # A value means something else in May than in August, which an added position is slow to teach.
        self.gate = nn.Linear(size.width, size.width)
        self.transformer = Transformer(size, taps=(size.depth - 1,))

    def forward(self, steps: Steps) -> Float[Tensor, "batch width"]:
        gains = 1 + 2 * self.gate(self.positions)
        tokens = self.embedding(steps.values) * gains[steps.positions] + self.positions[steps.positions]
        (tokens,) = self.transformer(tokens, None, (1e4 * (steps.valid - 1))[:, None, None])
        shares = steps.valid / steps.valid.sum(dim=1, keepdim=True).clamp(min=1)
        return (shares[:, None] @ tokens)[:, 0]  # type: ignore[no-any-return]


class PixelNetwork(nn.Module):
    """Gives the scores of two paths: the paper's, and a linear one over the smoothed series, for few labels."""

    def __init__(
        self, size: Size, bands: Sequence[int], static: int, steps: int, outputs: int, history: HistoryEncoder | None
    ) -> None:
        super().__init__()
        self.sources = nn.ModuleList(SourceEncoder(size, count, steps) for count in bands)
        self.terrain = nn.Sequential(nn.Linear(static + 1, STATIC_WIDTH), nn.GELU())
        self.history, past = history, history.width if history else 0
        (hidden,) = size.decoder_widths
        self.head = nn.Sequential(
            nn.Dropout(DROPOUT),
            nn.Linear(len(bands) * size.width + STATIC_WIDTH + past, hidden),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(hidden, outputs),
        )
        self.history_head = nn.Linear(past, outputs) if history else None
        self.linear = nn.Linear(steps * sum(bands) + past, outputs)
        nn.init.zeros_(self.linear.weight)

    def forward(self, inputs: PixelInputs) -> tuple[Float[Tensor, "path batch output"], Tensor | None]:
        """The second result is the scores of the history alone."""
        past = [self.history(inputs.tokens, inputs.confidence)] if self.history else []
        encoded = [encoder(steps) for encoder, steps in zip(self.sources, inputs.sources, strict=True)]
        deep = self.head(torch.cat([*encoded, self.terrain(inputs.static), *past], dim=1))
        linear = LINEAR_GAIN * self.linear(torch.cat([*(steps.smooth for steps in inputs.sources), *past], dim=1))
        return torch.stack([deep, linear]), self.history_head(*past) if self.history_head else None


class PixelEnsemble(nn.Module):
    """The mean of its members. It takes plain tensors, so that it can be traced."""

    def __init__(self, member: Callable[[], PixelNetwork], count: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(member() for _ in range(count))

    def forward(self, static: Tensor, tokens: Tensor, confidence: Tensor, *sources: Tensor) -> Tensor:
        steps = [Steps(*sources[start : start + 4]) for start in range(0, len(sources), 4)]
        inputs = PixelInputs(steps, static, tokens, confidence)
        return torch.stack([member(inputs)[0] for member in self.members]).mean(dim=0)


def flattened(inputs: PixelInputs) -> list[Tensor]:
    return [inputs.static, inputs.tokens, inputs.confidence, *(tensor for steps in inputs.sources for tensor in steps)]
