"""The whole encoder-decoder in a TerraMind checkpoint."""

from pathlib import Path

from terraflow.models.foundation import Foundation, FoundationConfig
from terraflow.models.terramind.checkpoint import (
    PRETRAINING_ONLY,
    PUBLISHED,
    offset_layout,
    offsets_in,
    read_checkpoint,
    read_state,
    require_layout,
)
from terraflow.models.terramind.tokenizers import VOCABULARIES
from terraflow.nn.sizes import SIZES


def read_foundation(path: Path) -> Foundation:
    """All but the coordinates, which are written as text and have no place in time."""
    encoder = read_checkpoint(path)
    state = {
        key: tensor for key, tensor in read_state(path).items() if PRETRAINING_ONLY.match(key) and ".coords." not in key
    }
    keys = {name: f"tok_{PUBLISHED[name][0] if name in PUBLISHED else name.lower()}@224." for name in VOCABULARIES}
    keys = {name: key for name, key in keys.items() if any(f".{key}" in each for each in state)}
    config = FoundationConfig(
        size=encoder.size,
        start="terramind",
        window=encoder.window,
        pixel_size=10,
        modalities={name: encoder.modalities[name] for name in encoder.embeddings},
        vocabularies={name: VOCABULARIES[name] for name in keys},
    )
    model, width = Foundation(config), SIZES[encoder.size].width
    decoder = model.network.decoder_state()
    expected = {key: tuple(tensor.shape) for key, tensor in decoder.items()}
    for name, key in keys.items():
        inputs, outputs = f"encoder_embeddings.{key}", f"decoder_embeddings.{key}"
        tables = (f"{inputs}token_emb.weight", f"{outputs}token_emb.weight", f"{outputs}to_logits.weight")
        expected |= dict.fromkeys(tables, (VOCABULARIES[name].size, width))
        expected |= offset_layout(inputs, width) | offset_layout(outputs, width)
    require_layout(path, encoder.size, state, expected)

    encoder.load_into(model.network.backbone, config.bands)
    model.network.load_state_dict({key: state[key] for key in decoder}, strict=False)
    for name, key in keys.items():
        # The decoder's other keys are tied to these.
        weight, head = (
            state[f"encoder_embeddings.{key}token_emb.weight"],
            state[f"decoder_embeddings.{key}to_logits.weight"],
        )
        offsets = offsets_in(state, f"encoder_embeddings.{key}")
        model.network.table(name).load_state_dict(offsets | {"weight": weight, "head": head})
    return model
