"""Files from the Hugging Face hub, which is contacted only for a name that the user gave."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from terraflow.errors import UserError
from terraflow.schema import AnyPath

FILES = (".pt", ".pth", ".ckpt", ".safetensors", ".json", ".onnx", ".tif", ".csv", ".parquet", ".gpkg")


def repository_in(source: AnyPath) -> str | None:
    """`hf://owner/name`, or the text `owner/name` where no folder `owner` exists. A Path or a file's name is a path."""
    match = re.fullmatch(r"(hf:/+)?(\w[\w.-]*)/(\w[\w.-]*)", str(source))
    is_name = match and (
        match[1] or (isinstance(source, str) and not Path(match[2]).exists() and Path(source).suffix not in FILES)
    )
    return f"{match[2]}/{match[3]}" if match and is_name else None


def fetch(repository: str, files: Sequence[str], ways_out: str) -> Path:
    """The folder that holds them, all of one commit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        folder = Path(hf_hub_download(repository, files[0])).parent
        for file in files[1:]:
            hf_hub_download(repository, file, revision=folder.name)
    except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
        raise UserError(
            f"{repository} could not be fetched from the Hugging Face hub ({type(error).__name__}).\n{ways_out}"
        ) from error
    return folder
