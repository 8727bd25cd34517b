"""TerraMind's public checkpoints, and the encoder in them."""

import pickle
import re
from pathlib import Path
from typing import get_args

import torch
from einops import rearrange

from terraflow.data.sensors import SENSORS
from terraflow.errors import UserError, listing
from terraflow.hub import fetch
from terraflow.models.config import Modality
from terraflow.models.pretrained import Pretrained, State
from terraflow.nn.embedding import TABLE_SIDE
from terraflow.nn.sizes import PATCH, SIZES
from terraflow.nn.transformer import Transformer
from terraflow.schema import AnyPath
from terraflow.settings import SizeName

Layout = dict[str, tuple[int, ...]]

# Key, mean and standard deviation of each pixel modality, as published with TerraMind 1.0.
# fmt: off
PUBLISHED = {
    "S2L2A": (
        "sen2l2a",
        (1390.458, 1503.317, 1718.197, 1853.91, 2199.1, 2779.975, 2987.011, 3083.234, 3132.22, 3162.988, 2424.884,
         1857.648),
        (2106.761, 2141.107, 2038.973, 2134.138, 2085.321, 1889.926, 1820.257, 1871.918, 1753.829, 1797.379, 1434.261,
         1334.311),
    ),
    "S2L1C": (
        "sen2l1c",
        (2357.089, 2137.385, 2018.788, 2082.986, 2295.651, 2854.537, 3122.849, 3040.56, 3306.481, 1473.847, 506.07,
         2472.825, 1838.929),
        (1624.683, 1675.806, 1557.708, 1833.702, 1823.738, 1733.977, 1732.131, 1679.732, 1727.26, 1024.687, 442.165,
         1331.411, 1160.419),
    ),
    "RGB": ("sen2rgb", (87.271, 80.931, 66.667), (58.767, 47.663, 42.631)),
    "S1GRD": ("sen1grd", (-12.599, -20.293), (5.195, 5.890)),
    "S1RTC": ("sen1rtc", (-10.93, -17.329), (4.391, 4.459)),
    "DEM": ("dem", (670.665,), (951.272,)),
}
# fmt: on
MODALITIES = {
    name: Modality(bands=SENSORS[name].bands, unit=SENSORS[name].unit, mean=mean, std=std, static=name == "DEM")
    for name, (_, mean, std) in PUBLISHED.items()
}
PRETRAINING_ONLY = re.compile(
    r"mask_token$|decoder(_embeddings|_norm|_proj_context)?\.|encoder_embeddings\.(tok_|coords\.)"
)
HUB_NAME = re.compile(r"(?:ibm-esa-geospatial/)?terramind[-_](?:1\.0|v1)[-_](tiny|small|base|large)", re.IGNORECASE)


def locate(source: AnyPath) -> Path:
    """The checkpoint that a path or a name on the hub stands for."""
    if Path(source).is_file():
        return Path(source)
    if not (match := HUB_NAME.fullmatch(str(source))):
        raise UserError(
            f"{source} does not exist. "
            "Give a TerraMind checkpoint, a model's folder, or a name such as terramind_v1_tiny."
        )
    file = f"TerraMind_v1_{match[1].lower()}.pt"
    ways_out = f"Give a downloaded {file} with --init PATH, or start from random weights with --init none."
    return download(match[1].lower(), file, ways_out)


def download(part: str, file: str, ways_out: str) -> Path:
    return fetch(f"ibm-esa-geospatial/TerraMind-1.0-{part}", [file], ways_out) / file


def read_checkpoint(path: Path) -> Pretrained:
    state = {key: tensor for key, tensor in read_state(path).items() if not PRETRAINING_ONLY.match(key)}
    width = len(state.get("encoder_norm.weight", ()))
    size = next((name for name in get_args(SizeName) if SIZES[name].width == width), None)
    if size is None:
        raise UserError(f"{path} has no encoder_norm.weight of a TerraMind size. Give a TerraMind_v1_<size>.pt file.")

    with torch.device("meta"):
        ours = Transformer(SIZES[size], ()).state_dict()
    theirs = {key: re.sub(r"^blocks", "encoder", re.sub(r"^norm", "encoder_norm", key)) for key in ours}
    prefixes = {name: f"encoder_embeddings.untok_{key}@224." for name, (key, _, _) in PUBLISHED.items()}
    prefixes = {name: prefix for name, prefix in prefixes.items() if any(key.startswith(prefix) for key in state)}
    expected = {theirs[key]: tuple(tensor.shape) for key, tensor in ours.items()}
    for name, prefix in prefixes.items():
        expected |= {f"{prefix}proj.weight": (width, PATCH**2 * len(SENSORS[name].bands))} | offset_layout(
            prefix, width
        )
    require_layout(path, size, state, expected)

    embeddings = {
        name: offsets_in(state, prefix)
        | {"weight": rearrange(state[f"{prefix}proj.weight"], "d (y x c) -> d c y x", y=PATCH, x=PATCH)}
        for name, prefix in prefixes.items()
    }
    return Pretrained(str(path), size, {key: state[theirs[key]] for key in ours}, embeddings, MODALITIES)


def offset_layout(prefix: str, width: int) -> Layout:
    return {f"{prefix}mod_emb": (1, 1, width), f"{prefix}pos_emb": (1, TABLE_SIDE**2, width)}


def offsets_in(state: State, prefix: str) -> State:
    """What an embedding adds to its content, under our names."""
    positions = rearrange(state[f"{prefix}pos_emb"], "1 (r k) d -> d r k", r=TABLE_SIDE)
    return {"modality": state[f"{prefix}mod_emb"].flatten(), "positions": positions}


def read_state(path: Path) -> State:
    problem = UserError(f"{path} is truncated, or is not a plain dictionary of tensors. Download it again.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise problem from error
    if not isinstance(state, dict) or not all(isinstance(tensor, torch.Tensor) for tensor in state.values()):
        raise problem
    return state


def require_layout(path: Path, part: str, state: State, expected: Layout) -> None:
    faults = {
        "missing": sorted(expected.keys() - state.keys()),
        "unexpected": sorted(state.keys() - expected.keys()),
        "of another shape": [key for key, shape in expected.items() if key in state and state[key].shape != shape],
    }
    if described := "; ".join(f"{fault}: {listing(keys, 3)}" for fault, keys in faults.items() if keys):
        raise UserError(f"{path} does not have the keys of TerraMind {part} ({described}). Give the published file.")
