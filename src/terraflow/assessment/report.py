"""`report.html`: how a model was trained and how it scored."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader


def training_report(
    scores: Mapping[str, Any], facts: Mapping[str, object], epochs: Sequence[tuple[float, float]], measure: str = ""
) -> str:
    """`epochs` holds each one's training loss and its `measure` in validation."""
    return _page("training.html", scores=scores, facts=facts, epochs=epochs, measure=measure)


def pretraining_report(
    facts: Mapping[str, object],
    losses: Mapping[str, object],
    examples: Sequence[Mapping[str, np.ndarray]],
    tokenizers: Mapping[str, object],
    epochs: Sequence[tuple[float, Mapping[str, float]]],
    faults: Sequence[str],
) -> str:
    from terraflow.assessment.picture import rows_as_png

    picture = b64encode(rows_as_png(examples)).decode() if examples else None
    content = {"losses": losses, "picture": picture, "tokenizers": tokenizers, "epochs": epochs, "faults": faults}
    return _page("pretraining.html", facts=facts, **content)


def _page(template: str, **content: object) -> str:
    return Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template(template).render(content)
