"""What a model sees, short of its answer: features for each patch, pixel or sample."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from terraflow.data.observations import Sample
from terraflow.models.config import Modality, Trained
from terraflow.models.folder import Model, PixelModel
from terraflow.models.past import Past
from terraflow.models.pixel.answers import BATCH
from terraflow.models.pixel.series import PixelSeries, pixel_inputs
from terraflow.models.preparation import on_device, prepare
from terraflow.models.pretrained import Pretrained
from terraflow.nn.backbone import Backbone
from terraflow.nn.detail import FINE, OWN, DetailPath
from terraflow.nn.pixel import STATIC_WIDTH, PixelNetwork
from terraflow.nn.sizes import PATCH, PIXEL_SIZES, SIZES, TOKENS_PER_WINDOW


class Patches:
    """The last block's tokens, averaged over dates and modalities."""

    scale = PATCH

    def __init__(self, weights: Pretrained, bands: Mapping[str, tuple[str, ...]], model: Model | None) -> None:
        size, self.window = SIZES[weights.size], model.config.window if model else weights.window
        self.width, self.config = size.width, _reading(weights, bands)
        channels = {name: len(own) for name, own in bands.items()}
        self.network = Backbone(size, channels, [size.depth - 1], model.config.fusion if model else "early").eval()
        weights.load_into(self.network, bands)
        # Attention's cost stays bounded, however long the series.
        self.most = max(TOKENS_PER_WINDOW * PATCH**2 // (self.window**2 * len(bands)), 1)

    @torch.no_grad()
    def __call__(self, windows: Sequence[Sample], device: torch.device) -> Tensor:
        inputs = on_device(prepare(windows, self.config), device)
        long = {name: self.most for name, series in inputs.items() if series.values.shape[1] > self.most}
        tokens = self.network.to(device).tokenize(inputs, long if self.network.fusion == "early" else None)
        (layer,) = self.network.encode(tokens)
        means = layer.sum(dim=1) / tokens.valid.sum(dim=1).clamp(min=1)[..., None]
        return rearrange(means, "b (r k) d -> b d r k", r=self.window // PATCH)


class Pixels:
    """The detail path's features. A model that reads history is given none."""

    scale, width = 1, OWN + FINE

    def __init__(self, model: Model) -> None:
        self.config, self.network, self.window = model.config, model.network, model.config.window

    @torch.no_grad()
    def __call__(self, windows: Sequence[Sample], device: torch.device) -> Tensor:
        inputs = on_device(prepare(windows, self.config), device)
        detail = self.network.to(device).detail
        assert isinstance(detail, DetailPath)
        return torch.cat(detail.features(*self.network.detail_arguments(inputs))[:2], dim=1)


class Samples:
    """What the first member of a pixel model makes of each source, and of the terrain."""

    scale = window = 1

    def __init__(self, model: PixelModel) -> None:
        self.config, self.network = model.config, model.network.members[0]
        self.width = len(model.config.dated) * PIXEL_SIZES[model.config.size].width + STATIC_WIDTH

    @torch.no_grad()
    def __call__(self, series: PixelSeries) -> np.ndarray:
        """By feature and sample, and NaN for those that were never seen."""
        assert isinstance(self.network, PixelNetwork)
        seen = np.flatnonzero(observed := series.observed())
        features = np.full((self.width, len(observed)), np.nan, np.float32)
        for start in range(0, len(seen), BATCH):
            chosen = seen[start : start + BATCH]
            inputs = pixel_inputs(series.take(chosen), series.modalities, Past.blank(len(chosen), 1))
            features[:, chosen] = self.network.features(inputs).T
        return features


def _reading(weights: Pretrained, bands: Mapping[str, tuple[str, ...]]) -> Trained:
    """The weights' statistics, for these bands."""
    modalities: dict[str, Modality] = {}
    for name, own in bands.items():
        known = weights.modalities[name]
        mean, std = zip(*(known.statistics[band] for band in own), strict=True)
        modalities[name] = (
            known
            if own == known.bands
            else Modality(bands=own, unit=known.unit, mean=mean, std=std, static=known.static)
        )
    return Trained(modalities=modalities, classes=(), colours={})
