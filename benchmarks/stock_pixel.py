"""The pixel network's source encoders, written with PyTorch's stock layers and given the same weights."""

import copy

from torch import nn


class StockSourceEncoder(nn.Module):
    """Takes every step of the season, with a padding mask."""

    def __init__(self, ours):
        super().__init__()
        self.embedding, self.gate, self.positions = ours.embedding, ours.gate, ours.positions
        blocks = ours.transformer.blocks
        width, hidden = blocks[0].mlp.fc1.in_features, blocks[0].mlp.fc1.out_features
        layer = nn.TransformerEncoderLayer(
            width, blocks[0].attn.heads, hidden, 0, "gelu", 1e-6, batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, len(blocks), nn.LayerNorm(width, 1e-6), enable_nested_tensor=False)
        names = {
            "blocks.": "layers.",
            "attn.qkv.": "self_attn.in_proj_",
            "attn.proj": "self_attn.out_proj",
            "mlp.fc": "linear",
        }
        weights = ours.transformer.state_dict()
        for old, new in names.items():
            weights = {key.replace(old, new): value for key, value in weights.items()}
        self.encoder.load_state_dict(weights)

    def forward(self, packed, positions, observed):
        batch, length = len(packed), len(self.positions)
        places = positions[..., None].expand_as(packed)
        values = packed.new_zeros(batch, length, packed.shape[2]).scatter_(1, places, packed)
        valid = observed.new_zeros(batch, length).scatter_(1, positions, observed)
        tokens = self.embedding(values) * (1 + 2 * self.gate(self.positions)) + self.positions
        tokens = self.encoder(tokens, src_key_padding_mask=(valid == 0) & valid.any(dim=1, keepdim=True))
        return (tokens * valid[..., None]).sum(dim=1) / valid.sum(dim=1, keepdim=True).clamp(min=1)


def with_stock_layers(ensemble):
    stock = copy.deepcopy(ensemble)
    for member in stock.members:
        member.sources = nn.ModuleList(map(StockSourceEncoder, member.sources))
    return stock.eval()
