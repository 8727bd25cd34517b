"""`terraflow evaluate`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from terraflow.assessment.comparison import compare, open_maps, pair
from terraflow.data.grid import covered
from terraflow.data.labels.opening import LabelReader
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.schema import AnyPath
from terraflow.settings import Config, read_settings
from terraflow.verbs.arguments import Data, as_list


def evaluate(
    prediction: AnyPath, labels: Data, *, label_column: str | None = None, config: Config = None
) -> dict[str, Any]:
    """Per-class and mean IoU and F1 and the confusion matrix of a map or a folder of maps, pooled over pixels."""
    reader, maps, sources = (
        LabelReader(label_column, read_settings(config)),
        open_maps(Path(prediction)),
        as_list(labels),
    )
    missing = [source for source in sources if isinstance(source, Path) and not source.exists()]
    if missing or not sources:
        raise UserError(
            f"{listing(missing, 3) or '--labels'}: no such file. Give the labels by path, such as  test/*/labels.tif"
        )
    pairs = pair(maps, [each for source in sources for each in reader.open(source)])
    if unlabelled := [raster.path for raster, truth in pairs if not truth]:
        note(f"Not scored, for lack of labels: {listing(unlabelled, 5)}")
    mapped = defaultdict(list)
    for raster, truth in pairs:
        for file in truth:
            mapped[file].append(raster.grid)
    if wider := [file.path for file, parts in mapped.items() if not covered(file.grid, parts)]:
        note(f"Scored only where there is a map, which is not all of: {listing(wider, 5)}")
    return compare(pairs).as_dict()
