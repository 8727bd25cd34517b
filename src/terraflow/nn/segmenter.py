"""The whole fine-tuning network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.backbone import Backbone, Fusion
from terraflow.nn.decoder import Decoder
from terraflow.nn.pooling import Pooling
from terraflow.nn.seasonal import SeasonalPath
from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH, Size
from terraflow.nn.tokens import Subsampling, subsample

if TYPE_CHECKING:
    from jaxtyping import Float


class Segmenter(nn.Module):
    """Scores for every pixel of a window whose sides are multiples of 32."""

    def __init__(
        self,
        size: Size,
        channels: Mapping[str, int],
        outputs: int,
        fusion: Fusion = "early",
        latest: Mapping[str, int] | None = None,
        seasonal: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.backbone = Backbone(size, channels, size.taps, fusion)
        self.pooling = Pooling(size.width, len(size.taps), latest)
        self.decoder: nn.Module = Decoder(self.pooling.width, size.decoder_widths, outputs)
        self.seasonal = SeasonalPath({name: channels[name] for name in seasonal}, outputs) if seasonal else None

    def forward(
        self, inputs: Mapping[str, Series], share: float = 1.0, unit: Subsampling = "patch"
    ) -> Float[Tensor, "batch output row column"]:
        rows, columns = next(iter(inputs.values())).values.shape[-2:]
        tokens = self.backbone.tokenize(inputs)
        if share < 1:
            tokens = subsample(tokens, unit, share)
        layers = self.pooling(self.backbone.encode(tokens), tokens)
        scores = self.decoder(*(rearrange(layer, "b (r k) d -> b d r k", r=rows // PATCH) for layer in layers))
        scores = functional.interpolate(scores.float(), (rows, columns), mode="bilinear")
        return cast(Tensor, scores + self.seasonal(inputs) if self.seasonal else scores)
