"""A pretrained model: the encoder-decoder, its vocabularies, and the tokenizers that it made for itself."""

import math
from dataclasses import replace
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from terraflow.data.observations import Observations
from terraflow.models.config import Modality, Stored
from terraflow.models.preparation import prepare_patches
from terraflow.nn.predictor import Predictor
from terraflow.nn.sizes import PATCH, PREDICTOR_DEPTHS, SIZES
from terraflow.nn.tokenizer import OWN_SIZE, PUBLISHED_SIZE, Tokenizer
from terraflow.schema import Strict
from terraflow.settings import SizeName, WindowSide


class Vocabulary(Strict):
    levels: tuple[Annotated[int, Field(ge=2)], ...]
    published: bool  # by TerraMind, whose tokenizer is not kept with the model
    reads: Modality  # the tokenizer's bands and statistics
    one_hot: bool = False  # then the bands are named by class codes

    @property
    def size(self) -> int:
        return math.prod(self.levels)

    @property
    def identity(self) -> object:
        """Plain values, so that stored tokens outlive a change to these classes."""
        return self.levels, self.one_hot, self.reads.statistics

    def build_tokenizer(self) -> Tokenizer:
        return Tokenizer(PUBLISHED_SIZE if self.published else OWN_SIZE, len(self.reads.bands), self.levels)

    def patches(self, layer: Observations, images: np.ndarray) -> Tensor:
        """These images of a window, by image, patch, channel and pixel. A band that they lack is at its mean."""
        values, bands = layer.values[images], self.reads.bands
        if self.one_hot:
            values = values[:, :1] == np.array(bands, float)[:, None, None]
        elif layer.bands != bands:
            planes = [
                values[:, layer.bands.index(band)] if band in layer.bands else np.float32(mean)
                for band, mean in zip(bands, self.reads.mean, strict=True)
            ]
            values = np.stack(np.broadcast_arrays(*planes), axis=1)
        count = math.prod(values.shape[2:]) // PATCH**2
        layer = replace(layer, values=values, valid=layer.valid[images], bands=bands)
        patches = prepare_patches(layer, self.reads, *np.divmod(np.arange(len(images) * count), count))
        return patches.view(len(images), count, len(bands), PATCH**2)


def class_planes(codes: list[int], static: bool) -> Modality:
    count = len(codes)
    return Modality(bands=tuple(map(str, codes)), unit=None, mean=(0,) * count, std=(1,) * count, static=static)


class HeldOut(Strict):
    """One modality's cross-entropy on hidden dates of held-out ground, in nats."""

    true_dates: float
    shuffled_dates: float
    nearest_date: float  # copying it
    guessing: float  # by how common each id is


class FoundationConfig(Stored):
    model: Literal["pretrained"] = "pretrained"
    size: SizeName
    start: Literal["random", "terramind"]  # of the first run in its line
    window: WindowSide
    pixel_size: PositiveFloat
    vocabularies: dict[str, Vocabulary]
    held_out: dict[str, HeldOut] = Field(default={})


class Foundation(nn.Module):
    def __init__(self, config: FoundationConfig) -> None:
        super().__init__()
        self.config = config
        channels = {name: len(bands) for name, bands in config.bands.items()}
        sizes = {name: vocabulary.size for name, vocabulary in config.vocabularies.items()}
        self.network = Predictor(SIZES[config.size], PREDICTOR_DEPTHS[config.size], channels, sizes)
        self.own = [name for name, vocabulary in config.vocabularies.items() if not vocabulary.published]
        self.tokenizers = nn.ModuleList(config.vocabularies[name].build_tokenizer() for name in self.own)

    def tokenizer(self, modality: str) -> Tokenizer:
        return cast(Tokenizer, self.tokenizers[self.own.index(modality)])
