"""`report.html`: how a model was trained and how it scored."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from jinja2 import Environment

from terraflow.assessment.scores import Scores


def training_report(scores: Scores, facts: Mapping[str, object], epochs: Sequence[tuple[float, float]]) -> str:
    """`epochs` holds each one's training loss and validation mIoU."""
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True).from_string(template).render(scores=scores.as_dict(), facts=facts, epochs=epochs)
    )
