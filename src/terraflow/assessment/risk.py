"""Hold risk maps against what happened."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from terraflow.assessment.tally import Piece, RiskTally
from terraflow.data.labels.base import Labels, Legend
from terraflow.data.raster_file import RISK_TAG, open_raster
from terraflow.errors import UserError, listing


def risk_tag(maps: Sequence[Labels]) -> Any:
    """It holds the threshold, the disaster class, and all the classes that the model learned from."""
    if len(tags := {open_raster(each.path).tags.get(RISK_TAG) for each in maps}) > 1 or None in tags:
        raise UserError(
            f"{maps[0].path.parent} holds the maps of different models. Evaluate each model's on their own."
        )
    return json.loads(str(tags.pop()))


def as_hits(truth: np.ndarray, legend: Legend, disaster: str) -> np.ndarray:
    codes = [code for code, name in _names(truth, legend).items() if name == disaster.casefold()]
    return np.where(np.isnan(truth), np.nan, np.isin(truth, codes))


def risk_tally(maps: Sequence[Labels], pieces: Iterable[Piece], legend: Legend, stated: str | None) -> RiskTally:
    tag = risk_tag(maps)
    disaster, known = (stated or tag["disaster"]).casefold(), {name.casefold() for name in tag["classes"]}
    tally, seen = RiskTally(tag["threshold"]), set[str]()
    for piece in pieces:
        for year, (truth, mapped) in piece.items():
            seen.update(_names(truth, legend).values())
            tally.add({year: (as_hits(truth, legend, disaster), mapped)})
    as_in_training = seen | {disaster} <= known
    if tally and not as_in_training and not (stated and disaster in seen):
        raise UserError(
            f"The labels have the classes {listing(sorted(seen))}, and {maps[0].path} is the risk of {tag['disaster']} "
            f"among {listing(tag['classes'])}. Name the labels' own class in --config:  risk: {{disaster: ...}}"
        )
    return tally


def _names(truth: np.ndarray, legend: Legend) -> dict[int, str]:
    return {code: legend.get(code, str(code)).casefold() for code in map(int, np.unique(truth[~np.isnan(truth)]))}
