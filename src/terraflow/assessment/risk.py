"""Hold risk maps against what happened."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from terraflow.assessment.tally import Piece, RiskTally
from terraflow.data.labels.base import Labels, Legend
from terraflow.data.raster_file import RISK_TAG, open_raster
from terraflow.errors import UserError, listing


def risk_tally(maps: Sequence[Labels], pieces: Iterable[Piece], legend: Legend, stated: str | None) -> RiskTally:
    """A map's tag holds its threshold, its disaster class, and all the classes that its model learned from."""
    if len(tags := {open_raster(each.path).tags.get(RISK_TAG) for each in maps}) > 1 or None in tags:
        raise UserError(
            f"{maps[0].path.parent} holds the maps of different models. Evaluate each model's on their own."
        )
    tag = json.loads(str(tags.pop()))
    disaster, known = (stated or tag["disaster"]).casefold(), {name.casefold() for name in tag["classes"]}
    tally, seen = RiskTally(tag["threshold"]), set[str]()
    for piece in pieces:
        for year, (truth, mapped) in piece.items():
            names = {
                code: legend.get(code, str(code)).casefold() for code in map(int, np.unique(truth[~np.isnan(truth)]))
            }
            seen.update(names.values())
            hit = np.isin(truth, [code for code, name in names.items() if name == disaster])
            tally.add({year: (np.where(np.isnan(truth), np.nan, hit), mapped)})
    as_in_training = seen | {disaster} <= known
    if tally and not as_in_training and not (stated and disaster in seen):
        raise UserError(
            f"The labels have the classes {listing(sorted(seen))}, and {maps[0].path} is the risk of {tag['disaster']} "
            f"among {listing(tag['classes'])}. Name the labels' own class in --config:  risk: {{disaster: ...}}"
        )
    return tally
