"""Run a model on the fastest path that this machine has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from terraflow.data.observations import Sample
from terraflow.models.answers import answers
from terraflow.models.deciding import Classes
from terraflow.models.folder import Model, PixelModel
from terraflow.models.precision import best_device, has_bfloat16
from terraflow.models.preparation import on_device, prepare

if TYPE_CHECKING:
    from jaxtyping import Float

    from terraflow.nn.segmenter import Segmenter

MOST_STREAMS = 4  # a tile may have no more windows
TRANSFORMER_AXES = ((0, 1), (1, 3), (0, 3))  # the batch and token axes of its tokens, rotations and mask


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
        self.tokens_per_batch = 65_536 if self.device.type == "cuda" else 512
        self.compiles, self.cores = not exact and self.device.type == "cpu", torch.get_num_threads()

    @cached_property
    def network(self) -> Segmenter:
        if self.device.type != "cpu":
            return deepcopy(self.model.network).to(self.device)
        # The weights are shared, and only the modules around them replaced.
        network = deepcopy(self.model.network, {id(each): each for each in self.model.network.parameters()})
        if self.compiles:
            from terraflow.mapping.compiled import Compiled

            compiled = partial(Compiled, key=self.model.checksum, bfloat16=self.bfloat16, streams=self._streams)
            network.backbone.transformer = compiled(network.backbone.transformer, TRANSFORMER_AXES)
            network.decoder = compiled(network.decoder, ((0,),) * 5)
            if network.detail:
                network.detail = compiled(network.detail, ((0, 1), (0, 1), (0, 2)) * len(network.layout) + ((0,),))
        return network

    def answer_all(self, batches: Sequence[Sequence[Sample]]) -> Iterator[np.ndarray]:
        """A batch for each core beats every core on one batch: nothing waits for Python, or for another core."""
        if self.network and self._streams == 1:
            yield from map(self, batches)
            return
        torch.set_num_threads(self.cores // self._streams)
        try:
            with ThreadPoolExecutor(self._streams) as pool:
                yield from pool.map(self, batches)
        finally:
            torch.set_num_threads(self.cores)

    @torch.no_grad()
    def __call__(self, windows: Sequence[Sample]) -> Float[np.ndarray, "window output row column"]:
        inputs = on_device(prepare(windows, self.config), self.device)
        with ExitStack() as modes:
            if self.device.type == "cuda":
                modes.enter_context(torch.autocast("cuda", torch.bfloat16, enabled=self.bfloat16))
                modes.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            return np.asarray(answers(self.config, self.network(inputs, self.config.selection)).cpu().numpy())

    @property
    def _streams(self) -> int:
        return min(self.cores, MOST_STREAMS) if self.compiles else 1
