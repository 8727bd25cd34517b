"""The whole fine-tuning network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.backbone import Backbone, Fusion
from terraflow.nn.course import Slots, course_arguments
from terraflow.nn.decoder import Decoder
from terraflow.nn.detail import CONTEXT, DetailPath
from terraflow.nn.history import HistoryEncoder
from terraflow.nn.pooling import Pooling
from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH, Size
from terraflow.nn.tokens import Selection, subsample

if TYPE_CHECKING:
    from jaxtyping import Float

# The input that holds tokens and confidences by year. No folder can have this name, so no modality has.
HISTORY = "/history"


class Segmenter(nn.Module):
    """Scores for every pixel of a window whose sides are multiples of 32. Without `slots`, it is the paper's."""

    def __init__(
        self,
        size: Size,
        channels: Mapping[str, int],
        outputs: int,
        fusion: Fusion = "early",
        latest: Mapping[str, int] | None = None,
        slots: Mapping[str, Slots] | None = None,
        history: HistoryEncoder | None = None,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(size, channels, size.taps, fusion)
        self.pooling = Pooling(size.width, len(size.taps), latest)
        self.decoder: nn.Module = Decoder(self.pooling.width, size.decoder_widths, outputs, CONTEXT[0] if slots else 0)
        self.history = history
        self.layout = [(name, count, slots[name]) for name, count in channels.items()] if slots else []
        self.detail: nn.Module | None = (
            DetailPath(channels, slots, history.width if history else 0, outputs) if slots else None
        )

    def forward(
        self, inputs: Mapping[str, Series], selection: Selection | None = None, deep: bool = True
    ) -> list[Float[Tensor, "batch output row column"]]:
        """The scores of each path: the pixel alone and the small U-Net, if it has those, and if `deep` the decoder."""
        imagery = {name: series for name, series in inputs.items() if name != HISTORY}
        if not self.detail:
            return [self._decoded(imagery, selection or Selection())]
        own, local, details, context = self.detail(*self.detail_arguments(inputs))
        paths = [own.float(), local.float()]
        return [*paths, self._decoded(imagery, selection or Selection(), context) + details] if deep else paths

    def detail_arguments(self, inputs: Mapping[str, Series]) -> list[Tensor]:
        series = [tensor for layout in self.layout for tensor in course_arguments(inputs, *layout)]
        return [*series, self._past(inputs[HISTORY].values)] if self.history else series

    def _decoded(self, inputs: Mapping[str, Series], selection: Selection, *context: Tensor) -> Tensor:
        rows = next(iter(inputs.values())).values.shape[3] // PATCH
        tokens = self.backbone.tokenize(inputs, selection.quota, self.training)
        if selection.share < 1:
            tokens = subsample(tokens, selection.unit, selection.share)
        layers = self.pooling(self.backbone.encode(tokens), tokens)
        scores = self.decoder(*(rearrange(layer, "b (r k) d -> b d r k", r=rows) for layer in layers), *context)
        return functional.interpolate(scores.float(), scale_factor=4.0, mode="bilinear")

    def _past(self, entries: Float[Tensor, "batch year 2 row column"]) -> Tensor:
        """At every second pixel, which costs a quarter as much."""
        assert self.history
        entries = entries[..., ::2, ::2]
        tokens, confidence = rearrange(entries, "b y part r k -> part (b r k) y")
        features: Tensor = self.history(tokens.long(), confidence)
        return rearrange(features, "(b r k) d -> b d r k", b=len(entries), r=entries.shape[3])


def blended(paths: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    total = paths[0] * weights[0]
    for scores, weight in zip(paths[1:], weights[1:], strict=True):
        total.add_(scores, alpha=weight)
    return total
