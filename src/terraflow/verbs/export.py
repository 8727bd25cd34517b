"""`terraflow export`."""

from pathlib import Path

from terraflow.data.stand_ins import is_remote
from terraflow.errors import UserError
from terraflow.models.folder import Model, load_model
from terraflow.models.graphs import ImageGraph, PixelGraph
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.verbs.arguments import as_model


def export(model: AnyPath, out: AnyPath) -> Path:
    """Write a model as ONNX, for any number of dates. Its metadata says how to prepare the input.

    >>> terraflow.export("crop-model", "model.onnx").name
    'model.onnx'
    """
    from terraflow.models.exporting import require_room_for_graph, write_graph

    if is_remote(out := Path(out)):
        raise UserError("A graph is written to a local file. Give one as --out.")
    require_room_for_graph(out)
    loaded = load_model(as_model(model))
    if isinstance(loaded, Model) and loaded.config.fusion == "late":
        raise UserError(
            f"{model} has late fusion, whose shapes depend on its data. Train it with early fusion to export it."
        )
    gap = write_graph(ImageGraph(loaded) if isinstance(loaded, Model) else PixelGraph(loaded), out)
    note(f"In ONNX Runtime it differs from PyTorch by {gap:.1g} at most.")
    return out
