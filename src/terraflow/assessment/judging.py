"""From a prediction and its labels to scores, and to the pictures of a report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from terraflow.assessment.comparison import Pairs, content_of, open_maps, pair, views
from terraflow.assessment.picture import Painter
from terraflow.assessment.report import Row
from terraflow.assessment.risk import as_hits, risk_tag, risk_tally
from terraflow.assessment.tally import ClassTally, Piece, RiskTally, ValueTally
from terraflow.assessment.watching import Watcher
from terraflow.data.colours import class_colours
from terraflow.data.grid import covered
from terraflow.data.labels.base import Labels, Legend, joined, shared_legend
from terraflow.data.labels.opening import LabelReader, label_files
from terraflow.data.scene import Scene
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import Settings

Scores = dict[str, Any]
Pictures = tuple[Painter, list[Row]]


def judge_table(source: Any, sources: list[Any], column: str | None, settings: Settings) -> tuple[Scores, Pictures]:
    from terraflow.assessment.tabular import table_piece

    piece, legend, measures, reliability = table_piece(source, sources, column, settings)
    scores = _scores(_tally([piece], legend, measures, settings), sources) | reliability.scores()
    return scores, (Painter("classify", {}), [])


def judge_maps(
    source: Any,
    sources: list[Any],
    column: str | None,
    settings: Settings,
    areas: bool,
    scenes: Sequence[Scene],
    drawn: bool,
) -> tuple[Scores, Pictures]:
    if not isinstance(source, Path):
        raise UserError(f"The prediction can't be a {type(source).__name__}. Give a path, or one scene's Dataset.")
    maps = open_maps(source)
    reader = LabelReader(column, settings, (content := content_of(maps)) == "value")
    if areas and content != "class":
        raise UserError(f"{source} holds values or risk, and areas are those of classes. Leave out --areas.")
    files = [each for labels in sources for each in reader.open(labels)]
    pairs = pair(maps, files, by_name=not areas)
    if not areas and any(getattr(each, "stratified", False) for each in files):
        note("These labels are a stratified sample, so the scores count rare classes too much. Add --areas.")
    _report_gaps(pairs, len(files))
    # The codes of text classes are ours, so they are compared by name, and never with a user's numbers.
    legend = shared_legend(files if content == "risk" else [*maps, *files], maps[0].legend)
    found = (watcher := Watcher(pairs)).pieces(views(pairs, legend))
    if content == "risk":
        scores = _scores(risk_tally(maps, found, legend, settings.risk.disaster), sources)
        disaster = settings.risk.disaster or risk_tag(maps)["disaster"]
        examples = [view._replace(truth=as_hits(view.truth, legend, disaster)) for view in watcher.examples]
        painter = Painter("risk", {})
    elif content == "value":
        scores, examples = _scores(_tally(found, legend, True, settings), sources), watcher.examples
        values = np.concatenate([view.truth.ravel() for view in examples])
        painter = Painter("regress", {}, (float(np.nanmean(values)), float(np.nanstd(values)) or 1))
    else:
        scores = _scores(_tally(found, legend, False, settings), sources) | watcher.reliability.scores()
        examples, codes = watcher.examples, {entry["code"] for entry in scores["classes"]}
        codes |= {int(code) for view in examples for code in np.unique(view.mapped[~np.isnan(view.mapped)])}
        painter = Painter("classify", class_colours(sorted(codes), maps[0].colours))
    if areas:
        years = {raster.year for raster, own in pairs if own}
        cover = [joined([each], legend) for each in maps if each.year in years]
        scores["areas"] = _areas(scores, cover, sources, files, legend, settings)
    return scores, (painter, [watcher.row(view, painter, scenes) for view in examples if drawn])


def _tally(pieces: Iterable[Piece], legend: Legend, measures: bool, settings: Settings) -> ValueTally | ClassTally:
    tally = ValueTally() if measures else ClassTally(legend, settings.no_crop)
    for piece in pieces:
        tally.add(piece)
    return tally


def _scores(tally: RiskTally | ValueTally | ClassTally, sources: list[Any]) -> Scores:
    if not tally:
        names = listing((each for each in sources if isinstance(each, Path)), 3) or "the labels"
        raise UserError(
            f"No labelled pixel of {names} lies on a mapped one. Check the labels' area, ids and nodata value."
        )
    return tally.scores()


def _areas(
    scores: Scores,
    maps: Sequence[Labels],
    sources: list[Any],
    files: Sequence[Labels],
    legend: Legend,
    settings: Settings,
) -> Scores:
    from terraflow.assessment.areas import area_scores
    from terraflow.assessment.design import doubt_about, require_one_cover
    from terraflow.assessment.strata import Strata

    require_one_cover(maps)
    strata = Strata.of(maps)
    opened = [
        each
        for source in sources
        for each in (label_files(source) if isinstance(source, Path) and not source.is_file() else [source])
    ]
    doubt = doubt_about(opened, files, strata, scores["pixels"], settings)
    result = area_scores(scores, strata, legend, doubt)
    if doubt:
        note(doubt)
    if new := [f"{each['name']} ({each['pixels']})" for each in scores["classes"] if each["code"] not in strata.pixels]:
        note(f"The map never has these labels: {listing(new)}. Correct any slip, or it gets an area of its own.")
    return result


def _report_gaps(pairs: Pairs, label_files: int) -> None:
    if unlabelled := [raster.path for raster, truth in pairs if not truth]:
        note(f"Not scored, for lack of labels: {listing(unlabelled, 5)}")
    mapped = defaultdict(list)
    for raster, truth in pairs:
        for file in truth:
            mapped[file].append(raster.grid)
    if len(mapped) < label_files:
        note("Some labels are of years that are not mapped, and are not scored.")
    if wider := [file.path for file, parts in mapped.items() if not covered(file.grid, parts)]:
        note(f"Scored only where there is a map, which is not all of: {listing(dict.fromkeys(wider), 5)}")
