"""Encode a source with as little work as its series allow."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from terraflow.nn.steps import Steps

LENGTHS = 6


def encode_packed(committee: Callable[..., Tensor], steps: Steps, season: int) -> Tensor:
    """Pixels with the same series, as of weather, are encoded once, and each is padded only to the next of LENGTHS."""
    mixing = torch.rand(steps.smooth.shape[1], dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    signatures = steps.smooth.double() @ mixing + (steps.valid * (steps.positions + 1.0).sqrt()).sum(dim=1)
    distinct, copies = signatures.unique(return_inverse=True)
    firsts = torch.empty(len(distinct), dtype=torch.long).scatter_(0, copies, torch.arange(len(copies)))
    stride = -(-season // LENGTHS)
    lengths = stride * (steps.valid[firsts].sum(dim=1).clamp(min=1) / stride).ceil().long()
    parts = [
        committee(*(_with_length(tensor[firsts[lengths == length]], length) for tensor in steps[:3]))
        for length in lengths.unique().tolist()
    ]
    return torch.cat(parts)[lengths.argsort(stable=True).argsort()[copies]]


def _with_length(tensor: Tensor, length: int) -> Tensor:
    return functional.pad(tensor, (0, 0) * (tensor.ndim - 2) + (0, length - tensor.shape[1]))
