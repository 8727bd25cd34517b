"""The encoder alone, for researchers, and the look-up of pretrained weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from terraflow.data.sensors import band_name, modality_name, numbered_bands, usual_bands
from terraflow.errors import UserError, listing
from terraflow.models.folder import Model, PixelModel, load_folder, model_folder
from terraflow.models.foundation import Foundation
from terraflow.models.pretrained import Pretrained, from_model
from terraflow.models.terramind.checkpoint import HUB_NAME, locate, read_checkpoint
from terraflow.nn.backbone import Backbone, Fusion
from terraflow.nn.series import Series
from terraflow.nn.sizes import PATCH, SIZES
from terraflow.schema import AnyPath
from terraflow.settings import SizeName

if TYPE_CHECKING:
    from jaxtyping import Float

# Names, or for each name its bands, its number of bands, or None for all of a known sensor's.
Modalities = Sequence[str] | Mapping[str, Sequence[str] | int | None]


def find_model(source: AnyPath) -> Model | PixelModel | Foundation | Pretrained:
    """A MODEL, in a folder or on the hub; or a TerraMind checkpoint, by its path or its name there."""
    path = Path(source) if HUB_NAME.fullmatch(str(source)) else model_folder(source)
    return load_folder(path) if path.is_dir() else read_checkpoint(locate(source))


def find_pretrained(source: AnyPath) -> Pretrained:
    if isinstance(model := find_model(source), PixelModel):
        raise UserError(f"{source} is a pixel model, which has no image encoder. Give an image model or a checkpoint.")
    return model if isinstance(model, Pretrained) else from_model(model, str(source))


class Encoder(Backbone):
    """The TerraFlow encoder. `Encoder(size, modalities)` has random weights.

    `statistics[modality][band]` is the mean and standard deviation that pretrained weights expect.

    >>> encoder = terraflow.Encoder("tiny", ["S1GRD"])
    >>> encoder
    Encoder(tiny, early fusion, S1GRD: VV, VH)
    >>> series = terraflow.Series(torch.randn(1, 3, 2, 32, 32), days=torch.tensor([[0, 12, 24]]))
    >>> encoder({"S1GRD": series})[-1].shape
    torch.Size([1, 12, 192])
    """

    def __init__(self, size: SizeName, modalities: Modalities, fusion: Fusion = "early") -> None:
        asked = modalities if isinstance(modalities, Mapping) else dict.fromkeys(modalities)
        bands = {modality_name(name): _band_names(modality_name(name), given) for name, given in asked.items()}
        channels = {name: len(names) for name, names in bands.items()}
        super().__init__(SIZES[size], channels, range(SIZES[size].depth), fusion)
        self.size, self.bands = size, bands
        self.statistics: dict[str, dict[str, tuple[float, float]]] = {}

    def __repr__(self) -> str:
        modalities = "; ".join(f"{name}: {listing(bands)}" for name, bands in self.bands.items())
        return f"Encoder({self.size}, {self.fusion} fusion, {modalities})"

    @classmethod
    def from_pretrained(cls, source: AnyPath, modalities: Modalities, fusion: Fusion = "early") -> Encoder:
        """Load a checkpoint by path or hub name. Modalities that it does not know get a random embedding."""
        weights = find_pretrained(source)
        asked = modalities if isinstance(modalities, Mapping) else dict.fromkeys(modalities)
        known = {name: modality.bands for name, modality in weights.modalities.items()}
        encoder = cls(weights.size, {name: given or known.get(name) for name, given in asked.items()}, fusion)
        weights.load_into(encoder, encoder.bands)
        for name in encoder.bands.keys() & known.keys():
            stored = weights.statistics(name)
            encoder.statistics[name] = {band: stored[band] for band in encoder.bands[name] if band in stored}
        return encoder.eval()

    def forward(self, inputs: Mapping[str, Series]) -> list[Float[Tensor, "batch token width"]]:
        """Each block's tokens, by modality, date, row and column. Those without a valid pixel are zero."""
        inputs = {modality_name(name): series for name, series in inputs.items()}
        for name, series in inputs.items():
            self._check(name, series, like=next(iter(inputs.values())))
        return [layer.flatten(1, 2) for layer in self.encode(self.tokenize(inputs))]

    def _check(self, name: str, series: Series, like: Series) -> None:
        if name not in self.bands:
            raise UserError(f"This encoder has {listing(self.bands)}, and no {name}. Add it to `modalities`.")
        shape, channels = tuple(series.values.shape), len(self.bands[name])
        if len(shape) != 5 or shape[2] != channels or shape[3] % PATCH or shape[4] % PATCH:
            raise UserError(
                f"{name} has the shape {shape}. Give [batch, time, {channels}, rows, columns], "
                f"with rows and columns multiples of {PATCH}."
            )
        if (shape[0], *shape[3:]) != (len(like.values), *like.values.shape[3:]):
            raise UserError(f"{name} has the shape {shape}. Give every modality the same batch, rows and columns.")
        if series.days is not None and series.days.shape != shape[:2]:
            raise UserError(f"{name}'s days have the shape {tuple(series.days.shape)}. Give {shape[:2]}, or None.")


def _band_names(modality: str, given: Sequence[str] | int | None) -> tuple[str, ...]:
    known = usual_bands(modality)
    if known and given in (None, len(known)):
        return known
    if given is None or (known and isinstance(given, int)):
        raise UserError(f"The bands of {modality} are not known. Name them:  modalities={{{modality!r}: [...]}}")
    if isinstance(given, int):
        return numbered_bands(given)
    bands = tuple(band_name(modality, band) for band in given)
    if known and (unknown := [band for band in bands if band not in known]):
        raise UserError(f"{modality} has no band {listing(unknown)}. Choose from {listing(known)}.")
    return bands
