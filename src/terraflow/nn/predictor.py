"""The pretraining network: from some tokens of a series, the ids of others (TerraFlow, section 3)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from terraflow.nn.attention import SHUT_OUT, Attention, CrossAttention, rotations
from terraflow.nn.backbone import Backbone
from terraflow.nn.embedding import PatchEmbedding, TokenEmbedding, positions_of
from terraflow.nn.sizes import Size
from terraflow.nn.transformer import Mlp, Norm

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class Picked(NamedTuple):
    """One modality's chosen patches, from all samples of a batch."""

    content: Float[Tensor, "token channel pixel"] | Int[Tensor, " token"]  # standardised pixels, or ids
    patches: Int[Tensor, " token"]  # in the window, row by row
    slots: Int[Tensor, " token"]  # in the flattened batch


class Masked(NamedTuple):
    """A batch. Slots that no modality fills are padding."""

    pixels: dict[str, Picked]
    tokens: dict[str, Picked]
    targets: dict[str, Picked]
    input_days: Float[Tensor, "batch input"]
    target_days: Float[Tensor, "batch target"]
    side: int  # of the window, in patches

    def token_count(self) -> int:
        return sum(len(picked.slots) for side in (self.pixels, self.tokens, self.targets) for picked in side.values())


class DecoderBlock(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm1, self.query_norm, self.context_norm, self.norm2 = (Norm(size.width) for _ in range(4))
        self.self_attn = Attention(size.width, bias=not size.gated)
        self.cross_attn = CrossAttention(size.width, bias=not size.gated)
        self.mlp = Mlp(size)

    def forward(
        self, queries: Tensor, turn: Tensor, bias: Tensor, context: Tensor, context_turn: Tensor, padding: Tensor | None
    ) -> Tensor:
        queries = queries + self.self_attn(self.norm1(queries), turn, bias)
        queries = queries + self.cross_attn(
            self.query_norm(queries), turn, self.context_norm(context), context_turn, padding
        )
        return cast(Tensor, queries + self.mlp(self.norm2(queries)))


class Predictor(nn.Module):
    """TerraMind's encoder-decoder, with temporal RoPE in every attention. The decoder's names are its checkpoints'."""

    def __init__(self, size: Size, depth: int, channels: Mapping[str, int], vocabularies: Mapping[str, int]) -> None:
        super().__init__()
        self.backbone = Backbone(size, channels, taps=[size.depth - 1])
        self.vocabularies = list(vocabularies)
        self.tables = nn.ModuleList(TokenEmbedding(count, size.width) for count in vocabularies.values())
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, size.width))
        self.decoder_proj_context = nn.Linear(size.width, size.width)
        self.decoder = nn.ModuleList(DecoderBlock(size) for _ in range(depth))
        self.decoder_norm = Norm(size.width)

    def table(self, modality: str) -> TokenEmbedding:
        return cast(TokenEmbedding, self.tables[self.vocabularies.index(modality)])

    def decoder_state(self) -> dict[str, Tensor]:
        """The decoder's weights, which belong to no modality."""
        return {key: value for key, value in self.state_dict().items() if key.startswith(("decoder", "mask_token"))}

    def forward(self, batch: Masked) -> dict[str, Float[Tensor, "target id"]]:
        """The scores of every id, at each modality's targets."""
        inputs: list[tuple[PatchEmbedding | TokenEmbedding, Picked]] = [
            *((self.backbone.embedding(name), picked) for name, picked in batch.pixels.items()),
            *((self.table(name), picked) for name, picked in batch.tokens.items()),
        ]
        offsets, sources = _offsets(inputs, batch.input_days.shape, batch.side)
        content = torch.cat([embedding.content(picked.content).float() for embedding, picked in inputs])
        slots = torch.cat([picked.slots for _, picked in inputs])
        # A mask rules out the fastest attention kernels, so there is one only where a sample falls short.
        padding = None if len(slots) == sources.numel() else SHUT_OUT * (sources < 0)[:, None, None]
        context_turn = rotations(batch.input_days)
        tokens = offsets.flatten(0, 1).index_add(0, slots, content).view_as(offsets)
        (encoded,) = self.backbone.transformer(tokens, context_turn, padding)
        context = self.decoder_proj_context(encoded) + offsets

        targets = [(self.table(name), picked) for name, picked in batch.targets.items()]
        offsets, sources = _offsets(targets, batch.target_days.shape, batch.side)
        apart = SHUT_OUT * (sources[:, None, :, None] != sources[:, None, None])
        queries, turn = self.mask_token + offsets, rotations(batch.target_days)
        for block in self.decoder:
            queries = block(queries, turn, apart, context, context_turn, padding)
        decoded = self.decoder_norm(queries).flatten(0, 1)
        return {
            name: functional.linear(decoded.index_select(0, picked.slots), self.table(name).head)
            for name, picked in batch.targets.items()
        }


def _offsets(
    sources: Sequence[tuple[PatchEmbedding | TokenEmbedding, Picked]], shape: torch.Size, side: int
) -> tuple[Float[Tensor, "batch slot width"], Int[Tensor, "batch slot"]]:
    """Each slot's position and modality embedding, and which source fills it: -1 for none."""
    values = torch.cat(
        [positions_of(each.positions, side, side)[picked.patches] + each.modality for each, picked in sources]
    )
    slots = torch.cat([picked.slots for _, picked in sources])
    numbers = torch.cat([torch.full_like(picked.slots, number) for number, (_, picked) in enumerate(sources)])
    return (
        values.new_zeros(shape.numel(), values.shape[1]).index_copy(0, slots, values).view(*shape, -1),
        numbers.new_full((shape.numel(),), -1).index_copy(0, slots, numbers).view(shape),
    )


def summed_losses(scores: Mapping[str, Tensor], batch: Masked) -> Float[Tensor, " modality"]:
    """The cross-entropy of each target modality, summed over its tokens."""
    pairs = ((scores[name].float(), picked.content) for name, picked in batch.targets.items())
    return torch.stack([functional.cross_entropy(*pair, reduction="sum") for pair in pairs])


def modality_loss(scores: Mapping[str, Tensor], batch: Masked) -> Tensor:
    """The mean of the modalities' mean cross-entropies. As in TerraMind, one without targets counts as 0."""
    sums = zip(summed_losses(scores, batch), batch.targets.values(), strict=True)
    return torch.stack([total / max(len(picked.slots), 1) for total, picked in sums]).mean()
