"""How the network's time grows with the number of dates (TerraFlow, appendix E)."""

import time
from collections.abc import Iterator, Sequence
from typing import get_args

import torch

from terraflow.models.precision import best_device, has_bfloat16
from terraflow.nn.backbone import Fusion
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.series import Series
from terraflow.nn.sizes import SIZES
from terraflow.settings import SizeName

CHANNELS = {"S2L2A": 12, "S1GRD": 2}


@torch.no_grad()
def seconds_by_dates(
    size: SizeName, counts: Sequence[int], batch: int, rounds: int
) -> Iterator[tuple[int, dict[str, list[float]]]]:
    device = best_device()
    networks = {fusion: Segmenter(SIZES[size], CHANNELS, 2, fusion).to(device).eval() for fusion in get_args(Fusion)}
    for count in counts:
        days = 30 * torch.arange(count, device=device).expand(batch, -1)
        inputs = {
            name: Series(torch.randn(batch, count, bands, 224, 224, device=device), days)
            for name, bands in CHANNELS.items()
        }
        times: dict[str, list[float]] = {fusion: [] for fusion in networks}
        for _ in range(rounds + 1):
            for fusion, network in networks.items():
                start = time.perf_counter()
                with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
                    network(inputs)[-1].sum().item()  # waits for a GPU
                times[fusion].append(time.perf_counter() - start)
        yield count, {fusion: own[1:] for fusion, own in times.items()}
