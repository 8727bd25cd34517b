"""The work that speed is measured on: Sentinel-2 and Sentinel-1 on seven dates."""

import torch

from terraflow.nn.series import Series

CHANNELS = {"S2L2A": 12, "S1GRD": 2}
DATES = 7
WINDOW = 224
CLASSES = 10
QUOTA = {"S2L2A": 2, "S1GRD": 1}  # what `train` gives these two


def random_inputs(batch, device="cpu"):
    days = 20 * torch.arange(DATES, device=device).expand(batch, -1)
    valid = torch.ones(batch, DATES, WINDOW, WINDOW, dtype=torch.bool, device=device)
    return {
        name: Series(torch.randn(batch, DATES, channels, WINDOW, WINDOW, device=device), days, valid)
        for name, channels in CHANNELS.items()
    }
