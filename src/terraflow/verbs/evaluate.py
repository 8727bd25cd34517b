"""`terraflow evaluate`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from terraflow.assessment.judging import Scores, judge_maps, judge_table
from terraflow.assessment.report import MARK, evaluation_report
from terraflow.data.formats import is_table, is_xarray
from terraflow.data.sources.image import Selection
from terraflow.data.sources.listing import matching
from terraflow.data.sources.opening import open_scenes
from terraflow.data.stand_ins import home, is_remote
from terraflow.errors import UserError, listing
from terraflow.printing import score_lines
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Config, read_settings
from terraflow.staging import staged
from terraflow.verbs.arguments import Data, as_list, origins_of, refuse_options
from terraflow.verbs.results import Findings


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
            written = write_maps(source, Path(folder))
            return evaluate(
                written,
                sources,
                label_column=label_column,
                areas=areas,
                report=page or False,
                imagery=imagery,
                config=config,
            )
    if is_table(source):
        refuse_options("a table", areas=areas, imagery=imagery)
        scores, pictures = judge_table(source, sources, label_column, settings)
    else:
        scenes = [] if imagery is None else open_scenes(origins_of(imagery), Selection(description=settings.data))
        scores, pictures = judge_maps(source, sources, label_column, settings, areas, scenes, drawn=bool(page))
    if page:
        names = {"map": [source], "labels": sources}
        facts = {
            key: listing({each.name if isinstance(each, Path) else "an object": 0 for each in own}, 3)
            for key, own in names.items()
        }
        _write(page, evaluation_report(scores, facts, *pictures), asked=report is not True)
    return Findings(scores, score_lines)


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
