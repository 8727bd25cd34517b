"""TerraMind's vocabularies, and the encoding half of their tokenizers."""

import re
from collections.abc import Sequence
from pathlib import Path

from terraflow.models.config import Modality
from terraflow.models.foundation import Vocabulary, class_planes
from terraflow.models.terramind.checkpoint import MODALITIES, download, read_state, require_layout
from terraflow.nn.sizes import PATCH
from terraflow.nn.tokenizer import Tokenizer

_IMAGES = {name: MODALITIES[name] for name in ("S2L2A", "S1GRD", "S1RTC", "DEM")} | {
    "NDVI": Modality(bands=("NDVI",), unit=None, mean=(0.327,), std=(0.322,), static=False)
}
VOCABULARIES = {
    name: Vocabulary(levels=(8, 8, 8, 6, 5), published=True, reads=reads) for name, reads in _IMAGES.items()
}
VOCABULARIES["LULC"] = Vocabulary(
    levels=(7, 5, 5, 5, 5), published=True, reads=class_planes(list(range(10)), static=False), one_hot=True
)
_THEIR_NAMES = {
    "proj": "encoder.proj",
    "positions": "encoder.pos_emb",
    "blocks": "encoder.blocks",
    "post.0": "encoder.norm_mlp",
    "post.1": "encoder.post_mlp.fc1",
    "post.3": "encoder.post_mlp.fc2",
    "digits": "quant_proj",
}


def find_tokenizer(modality: str, folders: Sequence[Path]) -> Tokenizer:
    """From the first folder that holds its file, or else from the hub."""
    file = f"TerraMind_Tokenizer_{modality}.pt"
    ways_out = (
        f"Put a downloaded {file} beside the checkpoint, or name its folder:  pretraining: {{tokenizers: FOLDER}}"
    )
    path = next((folder / file for folder in folders if (folder / file).is_file()), None)
    return read_tokenizer(path or download(f"Tokenizer-{modality}", file, ways_out), modality)


def read_tokenizer(path: Path, modality: str) -> Tokenizer:
    vocabulary = VOCABULARIES[modality]
    tokenizer = vocabulary.build_tokenizer()
    ours = tokenizer.state_dict()
    theirs = {key: re.sub(r"^post\.\d|^\w+", lambda start: _THEIR_NAMES[start[0]], key) for key in ours}
    # Their two projections are convolutions.
    expected = {theirs[key]: tuple(tensor.shape) for key, tensor in ours.items()} | {
        "encoder.proj.weight": (len(ours["proj.weight"]), len(vocabulary.reads.bands), PATCH, PATCH),
        "encoder.pos_emb": (1, *ours["positions"].shape),
        "quant_proj.weight": (*ours["digits.weight"].shape, 1, 1),
    }
    state = {key: tensor for key, tensor in read_state(path).items() if key.startswith(("encoder.", "quant_proj."))}
    require_layout(path, f"tokenizer {modality}", state, expected)
    tokenizer.load_state_dict({key: state[theirs[key]].reshape(tensor.shape) for key, tensor in ours.items()})
    return tokenizer.eval()
