"""The weights that pretraining starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from terraflow.errors import UserError
from terraflow.models.folder import load_folder
from terraflow.models.foundation import Foundation, FoundationConfig
from terraflow.models.pretrained import from_model
from terraflow.models.terramind.checkpoint import locate
from terraflow.models.terramind.tokenizers import find_tokenizer
from terraflow.models.terramind.whole import read_foundation
from terraflow.nn.random_start import start_encoder_from_cells, start_from_codes, start_looking_in_place
from terraflow.nn.sizes import PATCH
from terraflow.nn.tokenizer import Tokenizer
from terraflow.schema import AnyPath
from terraflow.settings import SizeName
from terraflow.training.pretraining.survey import Survey
from terraflow.training.pretraining.tokenizers import Codec


@dataclass(frozen=True)
class Start:
    model: Foundation
    path: Path

    def tokenizer(self, modality: str, folder: Path | None) -> Tokenizer:
        if not self.model.config.vocabularies[modality].published:
            return self.model.tokenizer(modality)
        return find_tokenizer(modality, [each for each in (folder, self.path.parent) if each])


def find_start(init: AnyPath | None, size: SizeName | None) -> Start | None:
    if init is None or init == "none":
        return None
    path = Path(init)
    if init == "terramind" or not path.is_dir():
        path = locate(f"terramind_v1_{size or 'tiny'}" if init == "terramind" else init)
    model = load_folder(path) if path.is_dir() else read_foundation(path)
    if not isinstance(model, Foundation):
        raise UserError(
            f"{init} makes maps, and has no decoder of tokens. Give what `pretrain` wrote, or a checkpoint."
        )
    if size not in (None, model.config.size):
        raise UserError(f"{init} holds a {model.config.size} model, not a {size} one. Use --model {model.config.size}.")
    return Start(model, path)


def build_foundation(
    start: Start | None, survey: Survey, codecs: Mapping[str, Codec], size: SizeName, window: int, metres: float
) -> Foundation:
    """What the start knows of modalities that the data lacks is carried along, and not trained."""
    known = start.model.config if start else None
    config = FoundationConfig(
        size=size,
        start=known.start if known else "random",
        window=window,
        pixel_size=metres,
        modalities=(known.modalities if known else {}) | survey.modalities,
        vocabularies=(known.vocabularies if known else {}) | survey.vocabularies,
    )
    model = Foundation(config)
    network = model.network
    if config.start == "random":
        start_encoder_from_cells(network.backbone)
    if start:
        from_model(start.model, str(start.path)).load_into(network.backbone, config.bands)
        network.load_state_dict(start.model.network.decoder_state(), strict=False)
    else:
        start_looking_in_place(network, window // PATCH)
    for name, vocabulary in config.vocabularies.items():
        if start and (name in survey.inherited or name not in survey.vocabularies):
            network.table(name).load_state_dict(start.model.network.table(name).state_dict())
        else:
            start_from_codes(network.table(name), vocabulary.levels)
        network.table(name).requires_grad_(name in codecs)
    for name in model.own:
        source = codecs[name].tokenizer if name in codecs else start and start.model.tokenizer(name)
        assert source
        model.tokenizer(name).load_state_dict(source.state_dict())
    for name in config.modalities:
        network.backbone.embedding(name).requires_grad_(survey.as_pixels(name))
    return model
