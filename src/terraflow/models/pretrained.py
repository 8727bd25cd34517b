"""Encoder weights to start from, whatever file they came in."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from terraflow.errors import UserError
from terraflow.models.config import Modality
from terraflow.models.folder import Model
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

    def statistics(self, modality: str) -> dict[str, tuple[float, float]]:
        """Mean and standard deviation of each band that the weights know."""
        known = self.modalities.get(modality)
        return dict(zip(known.bands, zip(known.mean, known.std, strict=True), strict=True)) if known else {}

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


def from_model(model: Model, source: str) -> Pretrained:
    backbone, modalities = model.network.backbone, model.config.modalities
    embeddings = {name: backbone.embedding(name).state_dict() for name in modalities}
    return Pretrained(source, model.config.size, backbone.transformer.state_dict(), embeddings, modalities)
