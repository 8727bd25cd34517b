"""Georeferenced maps from satellite time series and a few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from terraflow.errors import UserError
    from terraflow.models.encoder import Encoder
    from terraflow.nn.series import Series
    from terraflow.verbs.benchmark import benchmark
    from terraflow.verbs.demo import demo
    from terraflow.verbs.embed import embed
    from terraflow.verbs.evaluate import evaluate
    from terraflow.verbs.export import export
    from terraflow.verbs.inspect import inspect
    from terraflow.verbs.predict import predict
    from terraflow.verbs.pretrain import pretrain
    from terraflow.verbs.sample import sample
    from terraflow.verbs.train import train

__all__ = [
    "Encoder",
    "Series",
    "UserError",
    "benchmark",
    "demo",
    "embed",
    "evaluate",
    "export",
    "inspect",
    "predict",
    "pretrain",
    "sample",
    "train",
]

_HOMES = {"Encoder": "models.encoder", "Series": "nn.series", "UserError": "errors"}


def __getattr__(name: str) -> Any:
    # Importing on first use spares `--help`, `inspect` and `evaluate` the seconds that torch takes.
    if name not in __all__:
        raise AttributeError(f"module 'terraflow' has no attribute {name!r}")
    return getattr(import_module(f"terraflow.{_HOMES.get(name, f'verbs.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
