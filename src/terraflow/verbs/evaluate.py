"""`terraflow evaluate`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from terraflow.assessment.comparison import Pairs, content_of, open_maps, pair, views
from terraflow.assessment.picture import Painter
from terraflow.assessment.report import MARK, Row, evaluation_report
from terraflow.assessment.risk import as_hits, risk_tag, risk_tally
from terraflow.assessment.tally import ClassTally, Piece, RiskTally, ValueTally
from terraflow.assessment.watching import Watcher
from terraflow.data.colours import class_colours
from terraflow.data.formats import is_table, is_xarray
from terraflow.data.grid import covered
from terraflow.data.labels.base import Labels, Legend, joined, shared_legend
from terraflow.data.labels.opening import LabelReader, label_files
from terraflow.data.sources.image import Selection
from terraflow.data.sources.listing import matching
from terraflow.data.sources.opening import open_scenes
from terraflow.data.stand_ins import home, is_remote
from terraflow.errors import UserError, listing
from terraflow.printing import score_lines
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Config, Settings, read_settings
from terraflow.staging import staged
from terraflow.verbs.arguments import Data, as_list, origins_of, refuse_options
from terraflow.verbs.results import Findings

Scores = dict[str, Any]
Pictures = tuple[Painter, list[Row]]


def evaluate(
    prediction: Data,
    labels: Data,
    *,
    label_column: str | None = None,
    areas: bool = False,
    report: AnyPath | bool = True,
    imagery: Data | None = None,
    config: Config = None,
) -> Scores:
    """Score a map, a folder of maps or a table of predictions, pooled over pixels or samples, and year by year.

    With `areas`, the labels are a sample from which each class's area is estimated. The `report` goes beside the
    prediction, or to a path, or if False nowhere; it shows `imagery`, or the scenes that the labels lie in.

    >>> terraflow.evaluate("map.tif", "scene/labels.tif")["accuracy"] > 0.9
    True
    """
    settings, (source, *others), sources = read_settings(config), as_list(prediction) or [None], as_list(labels)
    if others:
        raise UserError("Several predictions were given. Give their folder, or evaluate them one by one.")
    missing = [each for each in sources if isinstance(each, Path) and not matching(each)]
    if missing or not sources:
        raise UserError(
            f"{listing(missing, 3) or '--labels'}: no such file. Give the labels by path, such as  test/*/labels.tif"
        )
    page = _page_for(source, report)
    if is_xarray(source):
        from terraflow.data.arrays import write_maps

        with TemporaryDirectory() as folder:
            options: dict[str, Any] = {
                "label_column": label_column,
                "areas": areas,
                "imagery": imagery,
                "config": config,
            }
            return evaluate(write_maps(source, Path(folder)), sources, report=page or False, **options)
    if is_table(source):
        from terraflow.assessment.tabular import table_piece

        refuse_options("a table", areas=areas, imagery=imagery)
        piece, legend, measures, reliability = table_piece(source, sources, label_column, settings)
        scores = _scores(_tally([piece], legend, measures, settings), sources) | reliability.scores()
        pictures: Pictures = Painter("classify", {}), []
    else:
        scores, pictures = _of_maps(source, sources, label_column, settings, areas, imagery, drawn=bool(page))
    if page:
        names = {"map": [source], "labels": sources}
        facts = {
            key: listing({each.name if isinstance(each, Path) else "an object": 0 for each in own}, 3)
            for key, own in names.items()
        }
        _write(page, evaluation_report(scores, facts, *pictures), asked=report is not True)
    return Findings(scores, score_lines)


def _of_maps(
    source: Any,
    sources: list[Any],
    column: str | None,
    settings: Settings,
    areas: bool,
    imagery: Data | None,
    drawn: bool,
) -> tuple[Scores, Pictures]:
    if not isinstance(source, Path):
        raise UserError(f"The prediction can't be a {type(source).__name__}. Give a path, or one scene's Dataset.")
    maps = open_maps(source)
    reader = LabelReader(column, settings, (content := content_of(maps)) == "value")
    refuse_options("a map of values or risk", areas=areas and content != "class")
    scenes = [] if imagery is None else open_scenes(origins_of(imagery), Selection(description=settings.data))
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
        painter, examples = (
            Painter("risk", {}),
            [view._replace(truth=as_hits(view.truth, legend, disaster)) for view in watcher.examples],
        )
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
    result = area_scores(
        scores, strata, legend, doubt := doubt_about(opened, files, strata, scores["pixels"], settings)
    )
    if doubt:
        note(doubt)
    if new := [f"{each['name']} ({each['pixels']})" for each in scores["classes"] if each["code"] not in strata.pixels]:
        note(f"The map never has these labels: {listing(new)}. Correct any slip, or it gets an area of its own.")
    return result


def _page_for(source: object, report: AnyPath | bool) -> Path | None:
    """By default there is none for an object, for a map on S3, or where it would replace another file."""
    if not isinstance(report, bool):
        if (page := Path(report)).suffix.lower() != ".html" or is_remote(page) or _is_foreign(page):
            raise UserError(
                f"--report {page} is no local .html file, or is one that `evaluate` did not write. Choose another."
            )
        return page
    if not report or not isinstance(source, Path) or source.is_relative_to(home()):
        return None
    if _is_foreign(page := source / "report.html" if source.is_dir() else source.with_suffix(".report.html")):
        note(f"No report is written, as {page} is another file. Give --report a name.")
        return None
    return page


def _is_foreign(page: Path) -> bool:
    return page.is_dir() or (page.exists() and MARK.encode() not in page.read_bytes())


def _write(page: Path, content: str, asked: bool) -> None:
    try:
        with staged(page.parent) as scratch:
            (scratch / page.name).write_text(content, encoding="utf-8")
        note(f"Report: {page}")
    except OSError as error:
        if asked:
            raise
        note(f"No report is written beside the prediction ({error.strerror}). Give --report another place.")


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
