"""The crop paper's pixel classifier: a Transformer for each source, and one head over them and the history."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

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

    def forward(self, values: Tensor, positions: Tensor, valid: Tensor) -> Float[Tensor, "batch width"]:
        """Takes the first three of `Steps`."""
        gains = 1 + 2 * self.gate(self.positions)
        tokens = self.embedding(values) * gains[positions] + self.positions[positions]
        (tokens,) = self.transformer(tokens, None, (1e4 * (valid - 1))[:, None, None])
        shares = valid / valid.sum(dim=1, keepdim=True).clamp(min=1)
        return cast(Tensor, shares[:, None] @ tokens)[:, 0]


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

    def forward(
        self, inputs: PixelInputs, encoded: Sequence[Tensor] = ()
    ) -> tuple[Float[Tensor, "path batch output"], Tensor | None]:
        """The second result is the scores of the history alone. The sources may come `encoded` already."""
        past = [self.history(inputs.tokens, inputs.confidence)] if self.history else []
        deep = self.head(torch.cat([self.features(inputs, encoded), *past], dim=1))
        linear = LINEAR_GAIN * self.linear(torch.cat([*(steps.smooth for steps in inputs.sources), *past], dim=1))
        return torch.stack([deep, linear]), self.history_head(*past) if self.history_head else None

    def features(self, inputs: PixelInputs, encoded: Sequence[Tensor] = ()) -> Float[Tensor, "batch feature"]:
        encoded = encoded or [encoder(*steps[:3]) for encoder, steps in zip(self.sources, inputs.sources, strict=True)]
        return torch.cat([*encoded, self.terrain(inputs.static)], dim=1)


class Committee(nn.Module):
    """Every member's encoder of one source."""

    def __init__(self, encoders: Iterable[nn.Module]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)

    def forward(self, values: Tensor, positions: Tensor, valid: Tensor) -> Float[Tensor, "batch member width"]:
        return torch.stack([encoder(values, positions, valid) for encoder in self.encoders], dim=1)


class PixelEnsemble(nn.Module):
    """The mean of its members."""

    def __init__(self, member: Callable[[], PixelNetwork], count: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(member() for _ in range(count))

    def committees(self) -> list[Committee]:
        members = cast(Sequence[PixelNetwork], self.members)
        return [Committee(encoders) for encoders in zip(*(member.sources for member in members), strict=True)]

    def forward(self, inputs: PixelInputs, encoded: Sequence[Tensor] = ()) -> Float[Tensor, "path batch output"]:
        """`encoded` is what each of the committees gives."""
        scores = [
            member(inputs, [each[:, number] for each in encoded])[0] for number, member in enumerate(self.members)
        ]
        return torch.stack(scores).mean(dim=0)
