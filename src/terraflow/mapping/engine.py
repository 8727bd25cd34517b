"""Run a model on the fastest path that this machine has."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import nn

from terraflow.data.observations import Sample
from terraflow.models.answers import answers
from terraflow.models.deciding import Classes
from terraflow.models.folder import Model, PixelModel
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.models.preparation import on_device, prepare

if TYPE_CHECKING:
    from jaxtyping import Float


class Portable:
    """An engine that can be sent to another process, which builds it anew for its own hardware."""

    def __init__(self, model: Model | PixelModel, *options: object) -> None:
        self._arguments, self.device = (model, *options), best_device()
        self.weight_bytes = sum(tensor.nbytes for tensor in model.network.parameters())

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), self._arguments


class Engine(Portable):
    """bfloat16 with fused attention on a GPU, OpenVINO on a CPU; or, if `exact`, plain float32 PyTorch."""

    def __init__(self, model: Model, exact: bool) -> None:
        super().__init__(model, exact)
        self.model, self.exact, self.config = model, exact, model.config
        self.version = model.checksum, model.config, exact
        self.classes, self.bfloat16 = (
            Classes.of(self.config),
            not exact and self.config.bfloat16 and has_bfloat16(self.device),
        )
        self.tokens_per_batch = 65_536 if self.device.type == "cuda" else 2048

    @cached_property
    def network(self) -> nn.Module:
        network = deepcopy(self.model.network).to(self.device)
        if not self.exact and self.device.type == "cpu":
            network.backbone.transformer = compiled_transformer(
                network.backbone.transformer, self.model.checksum, self.bfloat16
            )
            network.decoder = _compiled(network.decoder, ((0,),) * 5, self.model.checksum, self.bfloat16)
            if network.detail:
                free = ((0, 1), (0, 1), (0, 2)) * len(self.config.modalities) + ((0,),)
                network.detail = _compiled(network.detail, free, self.model.checksum, self.bfloat16)
        return network

    @torch.no_grad()
    def __call__(self, windows: Sequence[Sample]) -> Float[np.ndarray, "window output row column"]:
        inputs = on_device(prepare(windows, self.config), self.device)
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16 and self.device.type == "cuda"),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return np.asarray(answers(self.config, self.network(inputs, self.config.selection)).cpu().numpy())


def compiled_transformer(transformer: nn.Module, key: str, bfloat16: bool) -> nn.Module:
    # The batch and token axes of its tokens, rotations and mask.
    return _compiled(transformer, ((0, 1), (1, 3), (0, 3)), key, bfloat16)


def _compiled(module: nn.Module, free_axes: tuple[tuple[int, ...], ...], key: str, bfloat16: bool) -> nn.Module:
    from terraflow.mapping.compiled import Compiled

    return Compiled(module, free_axes, key, bfloat16)
