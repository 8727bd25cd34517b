"""The MODEL folder."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import nn

from terraflow.data.stand_ins import is_remote
from terraflow.errors import UserError
from terraflow.hub import fetch, repository_in
from terraflow.models.config import FORMAT_VERSION, ModelConfig, Stored
from terraflow.models.foundation import Foundation, FoundationConfig
from terraflow.models.pixel.config import PixelConfig, build_ensemble
from terraflow.nn.pixel import PixelEnsemble
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import SIZES
from terraflow.progress import note
from terraflow.schema import AnyPath, faults
from terraflow.staging import staged

CONFIG, WEIGHTS, REPORT = "config.json", "model.safetensors", "report.html"
_CONFIGS: dict[str | None, type[Stored]] = {None: ModelConfig, "pixel": PixelConfig, "pretrained": FoundationConfig}


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    network: Segmenter
    checksum: str  # SHA-256 of the weights file


@dataclass(frozen=True)
class PixelModel:
    config: PixelConfig
    network: PixelEnsemble
    checksum: str


def build_network(config: ModelConfig) -> Segmenter:
    channels = {name: len(bands) for name, bands in config.bands.items()}
    latest = None
    if config.concat_dates:
        latest = {name: 1 if modality.static else config.concat_dates for name, modality in config.modalities.items()}
    history = config.history.encoder() if config.history else None
    return Segmenter(SIZES[config.size], channels, config.outputs, config.fusion, latest, config.slots, history)


def save_model(folder: Path, config: Stored, network: nn.Module, report: str) -> None:
    weights = safetensors.torch.save({key: tensor.contiguous() for key, tensor in network.state_dict().items()})
    content = config.model_dump(mode="json") | {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    with staged(folder) as scratch:
        (scratch / WEIGHTS).write_bytes(weights)
        (scratch / CONFIG).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        (scratch / REPORT).write_text(report, encoding="utf-8")


def model_folder(source: AnyPath) -> Path:
    """A path stays as it is, and a repository on the hub is downloaded."""
    if not (repository := repository_in(source)):
        return Path(source)
    note(f"Fetching {repository} from the Hugging Face hub.")
    return fetch(repository, [CONFIG, WEIGHTS], "Nor is it a folder here. Check the path, or the name and your access.")


def load_model(folder: Path) -> Model | PixelModel:
    if isinstance(model := load_folder(folder), Foundation):
        raise UserError(
            f"{folder} is pretrained, and has seen no labels. Train from it:  terraflow train ... --init {folder}"
        )
    return model


def load_folder(folder: Path) -> Model | PixelModel | Foundation:
    if not (folder / CONFIG).is_file():
        raise UserError(f"{folder} is not a model: it has no {CONFIG}. Give the folder that `terraflow train` wrote.")
    try:
        content = json.loads((folder / CONFIG).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} is a model of format {content['format_version']}, and this terraflow reads up to "
                f"{FORMAT_VERSION}. Upgrade terraflow."
            )
        checksum = content.pop("weights_sha256")
        config = _CONFIGS[content.get("model")].model_validate(content)
    except UserError:
        raise
    except ValidationError as error:
        raise _damaged(folder / CONFIG, faults(error)) from error
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder / CONFIG, "it is not the JSON of a terraflow model") from error

    if not (folder / WEIGHTS).is_file():
        raise _damaged(folder, f"it has no {WEIGHTS}")
    weights = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != checksum:
        raise _damaged(folder / WEIGHTS, f"it does not match its checksum in {CONFIG}")
    if isinstance(config, PixelConfig):
        model: Model | PixelModel | Foundation = PixelModel(config, build_ensemble(config).eval(), checksum)
    elif isinstance(config, FoundationConfig):
        model = Foundation(config).eval()
    else:
        assert isinstance(config, ModelConfig)
        model = Model(config, build_network(config).eval(), checksum)
    try:
        (model if isinstance(model, Foundation) else model.network).load_state_dict(safetensors.torch.load(weights))
    except SafetensorError as error:
        raise _damaged(folder / WEIGHTS, "it is not in the safetensors format") from error
    except RuntimeError as error:
        raise _damaged(folder / CONFIG, f"it describes another network than {WEIGHTS} holds") from error
    return model


def require_room_for_model(folder: Path, pretrained: bool = False) -> None:
    """Refuse a destination where saving would overwrite something other than an earlier model of this kind."""
    if is_remote(folder):
        raise UserError("A model is trained into a local folder. Give one as --out, and copy it to S3 afterwards.")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a model is a folder. Choose another --out.")
    earlier = (folder / CONFIG).read_bytes() if (folder / CONFIG).is_file() else b""
    ours = b"weights_sha256" in earlier
    if ours and pretrained != (b'"model": "pretrained"' in earlier):
        kind = "trained" if pretrained else "pretrained"
        raise UserError(f"{folder} holds a {kind} model, which this would replace. Choose another --out, or remove it.")
    for name in (CONFIG, WEIGHTS, REPORT):
        if not ours and (folder / name).exists():
            raise UserError(f"{folder / name} is not part of a terraflow model. Choose another --out, or remove it.")


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged: {cause}. Copy the model's folder again, or train it anew.")
