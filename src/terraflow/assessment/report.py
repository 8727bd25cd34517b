"""`report.html`: one file on how a model was trained, or on how a map scored."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from terraflow.assessment.baseline import Baseline
from terraflow.assessment.picture import SIDES, Painter, as_png

Row = Mapping[str, np.ndarray]  # pictures by their captions

MARK = '<meta name="generator" content="terraflow evaluate">'


def training_report(
    scores: Mapping[str, Any],
    facts: Mapping[str, object],
    curves: Mapping[str, Sequence[float]],
    baseline: Baseline,
    painter: Painter,
    rows: Sequence[Row],
    split: np.ndarray | None,
    folds: Sequence[float] = (),
    went_on: bool = False,
) -> str:
    """`curves` are by epoch. With several `folds`, these are their headline scores."""
    content = {"curves": curves, "baseline": baseline, "split": split, "folds": folds, "went_on": went_on}
    return _page("training.html", scores=scores, facts=facts, painter=painter, rows=rows, sides=SIDES, **content)


def evaluation_report(
    scores: Mapping[str, Any], facts: Mapping[str, object], painter: Painter, rows: Sequence[Row]
) -> str:
    return _page("evaluation.html", scores=scores, facts=facts, painter=painter, rows=rows, mark=MARK)


def pretraining_report(
    facts: Mapping[str, object],
    losses: Mapping[str, object],
    examples: Sequence[Mapping[str, np.ndarray]],
    tokenizers: Mapping[str, object],
    epochs: Sequence[tuple[float, Mapping[str, float]]],
    faults: Sequence[str],
) -> str:
    from terraflow.assessment.figures import rows_as_png

    picture = b64encode(rows_as_png(examples)).decode() if examples else None
    content = {"losses": losses, "picture": picture, "tokenizers": tokenizers, "epochs": epochs, "faults": faults}
    return _page("pretraining.html", facts=facts, **content)


def _page(template: str, **content: object) -> str:
    pages = Environment(loader=PackageLoader(__package__, "pages"), autoescape=True, trim_blocks=True)
    pages.filters["png"] = lambda colours: f"data:image/png;base64,{b64encode(as_png(colours)).decode()}"
    return pages.get_template(template).render(content)
