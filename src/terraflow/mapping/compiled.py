"""Run the heavy parts of a network in OpenVINO, the fastest CPU engine measured (docs/performance.md)."""

import os
import sys
import threading
import warnings
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from terraflow.caching import cache_folder
from terraflow.fingerprint import fingerprint
from terraflow.staging import staged

# OpenVINO reports its use over the network, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

CACHED_ENGINES = 24
BATCH = 256

_compiling = threading.Lock()


class Compiled(nn.Module):
    """Stands in for a module that maps tensors to tensors, by running its traced graph."""

    def __init__(
        self, module: nn.Module, free_axes: tuple[tuple[int, ...], ...], key: str, bfloat16: bool, streams: int = 1
    ) -> None:
        """`free_axes` says which axes of each input vary. `key` identifies the weights.

        So many threads as `streams` may call it at once.
        """
        super().__init__()
        self.module, self.free_axes, self.key, self.streams = module, free_axes, key, streams
        self.options = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": streams,
        }
        # By number of inputs: attention with a mask and without are two graphs.
        self.requests: dict[int, Any] = {}

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        inputs = tuple((tensor.float() if tensor.is_floating_point() else tensor).contiguous() for tensor in inputs)
        with _compiling:
            if len(inputs) not in self.requests:
                engine = openvino.Core().compile_model(self._graph(inputs), "CPU", self.options)
                self.requests[len(inputs)] = [engine.create_infer_request() for _ in range(self.streams)]
        request = (idle := self.requests[len(inputs)]).pop()
        try:
            results = request.infer([tensor.numpy() for tensor in inputs], share_inputs=True)
        finally:
            idle.append(request)
        outputs = tuple(torch.from_numpy(array) for array in results.to_tuple())
        return outputs if len(outputs) > 1 else outputs[0]

    def _graph(self, inputs: tuple[Tensor, ...]) -> Any:
        shapes = [
            [-1 if axis in free else length for axis, length in enumerate(tensor.shape)]
            for tensor, free in zip(inputs, self.free_axes, strict=False)
        ]
        code = [file.read_bytes() for file in sorted(files("terraflow.nn").iterdir(), key=str) if file.is_file()]
        identity = fingerprint(self.key, type(self.module).__name__, shapes, openvino.__version__, code)
        path = cache_folder() / "engines" / f"{identity}.xml"
        with suppress(RuntimeError):
            return openvino.Core().read_model(path)

        small = [
            tensor[tuple(slice(2 if length < 0 else None) for length in shape)]
            for tensor, shape in zip(inputs, shapes, strict=True)
        ]
        with warnings.catch_warnings(action="ignore"), torch.autocast("cpu", enabled=False):
            graph = openvino.convert_model(self.module, example_input=tuple(small), input=shapes)
        # The cache only saves time, so one that can't be written is no error.
        with suppress(OSError, RuntimeError):
            _store(graph, path)
            # A stored graph differs in the last bit, and later runs will use that one.
            graph = openvino.Core().read_model(path)
        return graph


class CompiledInBatches(Compiled):
    """For a small network on many samples in few shapes.

    Compiling each shape on its own doubles its speed, and a batch for each core beats every core on one batch.
    """

    def forward(self, *inputs: Tensor) -> Tensor:
        arrays = [
            np.pad(tensor.numpy(), [(0, -len(tensor) % BATCH), *[(0, 0)] * (tensor.ndim - 1)]) for tensor in inputs
        ]
        if (length := inputs[0].shape[1]) not in self.requests:
            graph, cores = self._graph(inputs), torch.get_num_threads()
            graph.reshape({number: [BATCH, *array.shape[1:]] for number, array in enumerate(arrays)})
            options = self.options | {"NUM_STREAMS": cores}
            self.requests[length] = openvino.AsyncInferQueue(
                openvino.Core().compile_model(graph, "CPU", options), 2 * cores
            )
        queue, results = self.requests[length], {}
        queue.set_callback(lambda request, start: results.update({start: request.get_output_tensor().data.copy()}))
        for start in range(0, len(arrays[0]), BATCH):
            queue.start_async([array[start : start + BATCH] for array in arrays], start)
        queue.wait_all()
        return torch.from_numpy(np.concatenate([results[start] for start in sorted(results)])[: len(inputs[0])])


def _store(graph: Any, path: Path) -> None:
    with staged(path.parent) as scratch:
        openvino.save_model(graph, scratch / path.name, compress_to_fp16=False)
    for old in sorted(path.parent.glob("*.xml"), key=os.path.getmtime)[:-CACHED_ENGINES]:
        old.unlink()
        old.with_suffix(".bin").unlink()
