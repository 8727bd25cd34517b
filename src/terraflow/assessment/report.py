"""`report.html`: how a model was trained and how it scored."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment


def training_report(
    scores: Mapping[str, Any], facts: Mapping[str, object], epochs: Sequence[tuple[float, float]]
) -> str:
    """`epochs` holds each one's training loss and validation mIoU."""
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Environment(autoescape=True).from_string(template).render(scores=scores, facts=facts, epochs=epochs)
