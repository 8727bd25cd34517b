"""Importing this registers the backbones `terraflow_tiny`, `_small`, `_base` and `_large` with TerraTorch."""

from collections.abc import Callable, Mapping
from typing import get_args

import torch
from terratorch.registry import TERRATORCH_BACKBONE_REGISTRY
from torch import Tensor, nn

from terraflow.errors import UserError
from terraflow.models.encoder import Encoder, Modalities
from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH, SIZES
from terraflow.settings import SizeName


class Backbone(nn.Module):
    """Gives each block's tokens as [batch, patch, width], averaged over dates and modalities."""

    patch_size = PATCH

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.out_channels = encoder, [SIZES[encoder.size].width] * SIZES[encoder.size].depth

    def forward(
        self, images: Tensor | Mapping[str, Tensor], days: Tensor | Mapping[str, Tensor] | None = None, **_: object
    ) -> list[Tensor]:
        """Images are standardised, as [batch, band, time, row, column]; one without `time` is static.

        `days` is [batch, time], for all modalities or by modality.
        """
        if isinstance(images, Tensor):
            if len(self.encoder.bands) > 1:
                raise UserError("The backbone has several modalities. Give it a dictionary of their images.")
            images = dict.fromkeys(self.encoder.bands, images)
        inputs = {}
        for name, values in images.items():
            own = days.get(name) if isinstance(days, Mapping) else days
            if values.ndim == 5 and values.shape[2] > 1 and own is None:
                raise UserError(
                    f"{name} is a series. Give the model its dates, or put them in each batch:  days=[batch, time]"
                )
            inputs[name] = Series(values.transpose(1, 2), own) if values.ndim == 5 else Series(values[:, None], None)
        patches = values.shape[-2] * values.shape[-1] // PATCH**2
        return [torch.unflatten(layer, 1, (-1, patches)).mean(dim=1) for layer in self.encoder(inputs)]


def _factory(size: SizeName) -> Callable[..., Backbone]:
    def build(modalities: Modalities = ("S2L2A",), pretrained: bool = False, ckpt_path: str | None = None) -> Backbone:
        if not (source := ckpt_path or (pretrained and f"terramind_v1_{size}")):
            return Backbone(Encoder(size, modalities))
        if (encoder := Encoder.from_pretrained(source, modalities)).size != size:
            raise UserError(f"{source} holds a {encoder.size} model. Use the backbone terraflow_{encoder.size}.")
        return Backbone(encoder.train())

    build.__name__ = f"terraflow_{size}"
    return build


for _size in get_args(SizeName):
    TERRATORCH_BACKBONE_REGISTRY.register(_factory(_size))
