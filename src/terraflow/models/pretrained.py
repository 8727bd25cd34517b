"""Encoder weights to start from, whatever file they came in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from terraflow.errors import UserError
from terraflow.models.config import Modality
from terraflow.models.folder import Model
from terraflow.models.foundation import Foundation
from terraflow.nn.backbone import Backbone
from terraflow.settings import SizeName

State = dict[str, Tensor]


@dataclass(frozen=True)
class Pretrained:
    source: str
    size: SizeName
    transformer: State
    embeddings: dict[str, State]
    modalities: dict[str, Modality]  # each embedding's bands, and the statistics that it expects
    window: int = 224  # the largest that the weights know
    from_cells: bool = False  # they grew from our random start, which a decoder's start can build on

    def statistics(self, modality: str) -> dict[str, tuple[float, float]]:
        """Mean and standard deviation of each band that the weights know."""
        return self.modalities[modality].statistics if modality in self.modalities else {}

    @torch.no_grad()
    def load_into(self, backbone: Backbone, bands: Mapping[str, tuple[str, ...]]) -> None:
        """Bands and modalities that the weights don't know keep their random start."""
        backbone.transformer.load_state_dict(self.transformer)
        for name in bands.keys() & self.modalities.keys():
            if name not in self.embeddings:
                raise UserError(f"{self.source} has no embedding for {name}. Use a complete checkpoint.")
            embedding, stored, known = backbone.embedding(name), self.embeddings[name], self.modalities[name].bands
            weight = embedding.get_parameter("weight").clone()
            for channel, band in enumerate(bands[name]):
                if band in known:
                    weight[:, channel] = stored["weight"][:, known.index(band)]
            embedding.load_state_dict(stored | {"weight": weight})


def from_model(model: Model | Foundation, source: str) -> Pretrained:
    backbone, config = model.network.backbone, model.config
    embeddings = {name: backbone.embedding(name).state_dict() for name in config.modalities}
    weights = Pretrained(source, config.size, backbone.transformer.state_dict(), embeddings, config.modalities)
    if isinstance(model, Model):
        return weights
    return replace(weights, window=model.config.window, from_cells=model.config.start == "random")
