"""The learned pyramid and the U-Net (TerraFlow, appendix B)."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.batch_norm import BatchNorm

if TYPE_CHECKING:
    from jaxtyping import Float


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, kernel_size=2, stride=2)


def _stage(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), BatchNorm(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class Decoder(nn.Module):
    """Four layers at a sixteenth of the resolution in, scores at a quarter of it out."""

    def __init__(self, width: int, widths: tuple[int, ...], outputs: int, context: int = 0) -> None:
        """`context` is the width of a fifth input, at a quarter of the resolution."""
        super().__init__()
        half, quarter = width // 2, width // 4
        self.pyramid = nn.ModuleList(
            [
                nn.Sequential(_doubling(width, half), BatchNorm(half), nn.GELU(), _doubling(half, quarter)),
                _doubling(width, half),
                nn.Identity(),
                nn.MaxPool2d(2),
            ]
        )
        self.stages = nn.ModuleList(
            _stage(below + skip, stage)
            for below, skip, stage in zip((width, *widths), (width, half, quarter), widths, strict=False)
        )
        self.head = nn.Sequential(_stage(*widths[2:]), nn.Dropout(0.1), nn.Conv2d(widths[3], outputs, 1))
        self.context = nn.Conv2d(context, quarter, 1) if context else None

    def forward(self, *layers: Float[Tensor, "batch width row column"]) -> Float[Tensor, "batch output 4*row 4*column"]:
        *skips, features = (scale(layer) for scale, layer in zip(self.pyramid, layers[:4], strict=True))
        if self.context:
            skips[0] = skips[0] + self.context(layers[4])
        for stage in self.stages:
            features = stage(torch.cat([functional.interpolate(features, scale_factor=2.0), skips.pop()], dim=1))
        return cast(Tensor, self.head(features))
