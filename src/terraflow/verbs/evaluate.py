"""`terraflow evaluate`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from terraflow.assessment.comparison import Pairs, content_of, open_maps, pair, pieces
from terraflow.assessment.risk import risk_tally
from terraflow.assessment.tally import ClassTally, RiskTally, ValueTally
from terraflow.data.formats import is_table
from terraflow.data.grid import covered
from terraflow.data.labels.base import shared_legend
from terraflow.data.labels.opening import LabelReader
from terraflow.data.sources.listing import matching
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import Config, read_settings
from terraflow.verbs.arguments import Data, as_list


def evaluate(
    prediction: Data, labels: Data, *, label_column: str | None = None, config: Config = None
) -> dict[str, Any]:
    """Score a map, a folder of maps or a table of predictions, pooled over pixels or samples, and year by year."""
    settings, (source,), sources = read_settings(config), as_list(prediction), as_list(labels)
    missing = [each for each in sources if isinstance(each, Path) and not matching(each)]
    if missing or not sources:
        raise UserError(
            f"{listing(missing, 3) or '--labels'}: no such file. Give the labels by path, such as  test/*/labels.tif"
        )
    if is_table(source):
        from terraflow.assessment.tabular import table_piece

        piece, legend, measures = table_piece(source, sources, label_column, settings)
        found, content = iter([piece]), "value" if measures else "class"
    else:
        maps = open_maps(source)
        reader = LabelReader(label_column, settings, (content := content_of(maps)) == "value")
        pairs = pair(maps, files := [each for labels in sources for each in reader.open(labels)])
        _report_gaps(pairs, len(files))
        # The codes of text classes are ours, so they are compared by name, and never with a user's numbers.
        legend = shared_legend(files if content == "risk" else [*maps, *files], maps[0].legend)
        found = pieces(pairs, legend)
    if content == "risk":
        tally: RiskTally | ValueTally | ClassTally = risk_tally(maps, found, legend, settings.risk.disaster)
    else:
        tally = ValueTally() if content == "value" else ClassTally(legend, settings.no_crop)
        for piece in found:
            tally.add(piece)
    if not tally:
        names = listing((each for each in sources if isinstance(each, Path)), 3) or "the labels"
        raise UserError(
            f"No labelled pixel of {names} lies on a mapped one. Check the labels' area, ids and nodata value."
        )
    return tally.scores()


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
