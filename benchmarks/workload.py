"""The work that speed is measured on: Sentinel-2 and Sentinel-1 on seven dates."""

import torch

from terraflow.nn.series import Series

CHANNELS = {"S2L2A": 12, "S1GRD": 2}
DATES = 7
WINDOW = 224
CLASSES = 10


def random_inputs(batch, device="cpu"):
    days = 20 * torch.arange(DATES, device=device).expand(batch, -1)
    return {
        name: Series(torch.randn(batch, DATES, channels, WINDOW, WINDOW, device=device), days)
        for name, channels in CHANNELS.items()
    }
