"""MultiCrop: crops of the United States on three dates of HLS. It has no test split, so `validation` is scored."""

import csv
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path

from terraflow.datasets.chips import Chip, Entry, Origin, Stack, read_tiff, without

ORIGIN = Origin(
    "MultiCrop",
    "chips_df.csv, training_data.txt and validation_data.txt beside the extracted training_chips and validation_chips",
    "https://huggingface.co/datasets/ibm-nasa-geospatial/multi-temporal-crop-classification",
)
BANDS = ("B02", "B03", "B04", "B8A", "B11", "B12")


def entries(root: Path, dates: int) -> list[Entry]:
    ORIGIN.require(root / name for name in ("chips_df.csv", "training_data.txt", "validation_data.txt"))
    with (root / "chips_df.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row.get("chip_id"): row for row in csv.DictReader(file)}

    def read(name: str, files: Sequence[Path]) -> Chip:
        days = [date.fromisoformat(rows[name][f"{step}_img_date"][:10]) for step in ("first", "middle", "last")]
        values = read_tiff(files[0])
        stack = Stack("S2L2A", values.reshape(3, len(BANDS), *values.shape[1:]), days, BANDS)
        return Chip([stack.thinned(dates)], without(read_tiff(files[1])[0], 0))

    found = []
    for split, theirs in (("train", "training"), ("test", "validation")):
        for name in (root / f"{theirs}_data.txt").read_text(encoding="utf-8-sig").split():
            files = [root / f"{theirs}_chips/{name}{ending}" for ending in ("_merged.tif", ".mask.tif")]
            ORIGIN.require(files)
            found.append(Entry(name, split, [*files, root / "chips_df.csv"], partial(read, name, files)))
    return found
