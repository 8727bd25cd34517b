"""Write a model as ONNX, and hold the file against PyTorch."""

import json
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch

from terraflow.errors import UserError, missing_extra
from terraflow.models.graphs import Graph
from terraflow.staging import staged

# ONNX Runtime reports its use over the network, unless this is set before it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
try:
    import onnx
    import onnxruntime
    import onnxscript  # noqa: F401
except ImportError as error:
    raise missing_extra("`export`") from error

KEY = "terraflow"
TOLERANCE = 1e-3


def require_room_for_graph(path: Path) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UserError(f"--out {path} is no ONNX file. Give a name that ends in .onnx.")
    if path.exists() and f'"{KEY}_format"'.encode() not in path.read_bytes():
        raise UserError(f"{path} is a file that terraflow did not write. Choose another --out, or remove it.")


def write_graph(graph: Graph, path: Path) -> float:
    """Returns the largest difference from PyTorch, on other numbers of samples and dates than it was traced with."""
    example = graph.eval().example(batch=2, dates=5)
    dated = tuple(f"{name}." for name, modality in graph.common.modalities.items() if not modality.static)
    free = [
        {0: "batch"} | ({1: f"dates_{dated.index(own)}"} if (own := name.rpartition(".")[0] + ".") in dated else {})
        for name in example
    ]
    # The exporter's optimiser is slow, and takes small constants for zero. Runtimes have their own.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph, tuple(example.values()), input_names=list(example), output_names=["answers"],
            dynamic_shapes=(tuple(free),), optimize=False, verbose=False,
        )  # fmt: skip
    assert program
    content = program.model_proto
    # The exporter notes the source file of every node.
    for node in content.graph.node:
        node.ClearField("metadata_props")
    onnx.helper.set_model_props(content, {KEY: json.dumps({f"{KEY}_format": 1} | graph.description())})
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(written := content.SerializeToString())
    gap = max(_gap(graph, session, graph.example(batch, dates)) for batch, dates in ((1, 1), (3, 9)))
    if not gap <= TOLERANCE:
        raise UserError(
            f"The ONNX graph differs from the model by {gap:.2g}, so it is not written. Upgrade onnxruntime."
        )
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(written)
    return gap


@torch.no_grad()
def _gap(graph: Graph, session: onnxruntime.InferenceSession, inputs: dict[str, torch.Tensor]) -> float:
    expected = graph(*inputs.values()).numpy()
    (found,) = session.run(None, {each.name: inputs[each.name].numpy() for each in session.get_inputs()})
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))
