"""`terraflow evaluate`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from terraflow.assessment.comparison import compare, open_maps, pair
from terraflow.data.grid import covered
from terraflow.data.labels import open_labels
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.settings import AnyPath
from terraflow.verbs.arguments import Paths, as_paths


def evaluate(prediction: AnyPath, labels: Paths) -> dict[str, Any]:
    """Per-class and mean IoU and F1 and the confusion matrix of a map or a folder of maps, pooled over pixels."""
    maps, paths = open_maps(Path(prediction)), as_paths(labels)
    if not paths or not all(path.is_file() for path in paths):
        missing = listing((path for path in paths if not path.is_file()), 3) or "--labels"
        raise UserError(f"{missing}: no such file. Give the label rasters by path, such as  test/*/labels.tif")
    pairs = pair(maps, [open_labels(path) for path in paths])
    if unlabelled := [raster.path for raster, truth in pairs if not truth]:
        note(f"Not scored, for lack of labels: {listing(unlabelled, 5)}")
    mapped = defaultdict(list)
    for raster, truth in pairs:
        for file in truth:
            mapped[file.path, file.grid].append(raster.grid)
    if wider := [path for (path, grid), parts in mapped.items() if not covered(grid, parts)]:
        note(f"Scored only where there is a map, which is not all of: {listing(wider, 5)}")
    return compare(pairs).as_dict()
