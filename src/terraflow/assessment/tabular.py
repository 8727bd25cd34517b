"""Read a table of predictions beside its labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from terraflow.assessment.reliability import Reliability
from terraflow.assessment.tally import Piece
from terraflow.data.labels.base import Legend
from terraflow.data.labels.classes import label_values
from terraflow.data.tables.answers import keys_of, positions_in, read_answers
from terraflow.data.tables.cells import as_names
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import Settings


def table_piece(
    prediction: Path | pd.DataFrame, labels: Sequence[Path | pd.DataFrame], column: str | None, settings: Settings
) -> tuple[Piece, Legend, bool, Reliability]:
    """Also the legend of text classes, whether the answers are values, and how well their confidence holds."""
    mapped, path = read_answers(prediction)
    frames, paths = zip(*(read_answers(source, column) for source in labels), strict=True)
    truth = pd.concat(frames, ignore_index=True).drop_duplicates()
    if truth.duplicated(keys_of(truth)).any():
        raise UserError(f"{listing(paths, 3)} contradict each other. Give one of them.")
    if keys_of(truth) != keys_of(mapped):
        yearly, where = (truth, paths[0]) if "year" in truth else (mapped, path)
        if yearly["year"].nunique() > 1:
            raise UserError(f"Only {where} has years, and it has several. Give both tables a column `year`.")
        truth, mapped = (frame.assign(year=yearly["year"].iloc[0]) for frame in (truth, mapped))
    measures = (
        "confidence" not in mapped
        and as_names(mapped["answer"]).dtype.kind != "i"
        and pd.to_numeric(mapped["answer"], errors="coerce").notna().all()
    )
    (truths, own_legend), (answers, legend) = (
        label_values(frame, "answer", settings, measures, where) for frame, where in ((truth, paths[0]), (mapped, path))
    )
    if bool(legend) != bool(own_legend):
        raise UserError(f"Of {path} and {paths[0]}, one has text classes and the other numbers. Use one kind.")
    codes = {name.casefold(): code for code, name in legend.items()}
    for name in own_legend.values():
        legend.setdefault(codes.setdefault(name.casefold(), len(codes) + 1), name)
    if legend:
        truths = (
            pd.Series(truths).map({code: codes[name.casefold()] for code, name in own_legend.items()}).to_numpy(float)
        )

    years = sorted(mapped["year"].unique().tolist()) if "year" in mapped else [None]
    if unmapped := sorted(set(truth.get("year", ())) - set(years)):
        note(f"Not scored, for lack of predictions: labels of {listing(unmapped)}")
    ids = pd.DataFrame({"id": truth["id"].unique()})

    def of(frame: pd.DataFrame, values: np.ndarray, year: int | None) -> np.ndarray:
        return np.asarray(np.append(values, np.nan)[positions_in(frame, ids.assign(year=year), keys_of(frame))])

    piece, reliability = {year: (of(truth, truths, year), of(mapped, answers, year)) for year in years}, Reliability()
    for year, (true, answered) in piece.items() if "confidence" in mapped and mapped["confidence"].max() > 1 else ():
        claimed = of(mapped, mapped["confidence"].to_numpy(float).clip(0, 100) / 100, year)
        reliability.add(claimed[scored := ~np.isnan(true + answered + claimed)], (true == answered)[scored])
    return piece, legend, measures, reliability
