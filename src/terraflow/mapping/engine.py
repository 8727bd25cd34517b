"""Run a model on the fastest path that this machine has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from terraflow.data.observations import Sample
from terraflow.models.answers import answers
from terraflow.models.folder import Model
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.models.preparation import on_device, prepare

if TYPE_CHECKING:
    from jaxtyping import Float


class Engine:
    """bfloat16 with fused attention on a GPU, OpenVINO on a CPU; or, if `exact`, plain float32 PyTorch.

    It takes the model's network over.
    """

    def __init__(self, model: Model, exact: bool) -> None:
        self.config = model.config
        self.device = best_device()
        self.network = model.network.to(self.device)
        self.autocast = not exact and self.device.type == "cuda" and has_bfloat16(self.device)
        self.tokens_per_batch = 65_536 if self.device.type == "cuda" else 2048
        if not exact and self.device.type == "cpu":
            backbone = self.network.backbone
            backbone.transformer = compiled_transformer(backbone.transformer, model.checksum)
            self.network.decoder = _compiled(self.network.decoder, ((0,),) * 4, model.checksum)

    @torch.no_grad()
    def __call__(self, windows: Sequence[Sample]) -> Float[np.ndarray, "window output row column"]:
        inputs = on_device(prepare(windows, self.config.modalities), self.device)
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.autocast),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return np.asarray(answers(self.config, self.network(inputs)).cpu().numpy())


def compiled_transformer(transformer: nn.Module, key: str) -> nn.Module:
    # The batch and token axes of its tokens, rotations and mask.
    return _compiled(transformer, ((0, 1), (1, 3), (0, 3)), key)


def _compiled(module: nn.Module, free_axes: tuple[tuple[int, ...], ...], key: str) -> nn.Module:
    from terraflow.mapping.compiled import Compiled

    return Compiled(module, free_axes, key, has_bfloat16(torch.device("cpu")))
