"""GEO-Bench-2's container: a header, the items' bytes and a Parquet footer. Each sample is a tortilla again."""

import io
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from terraflow.datasets.chips import SPLITS, Chip, Entry, Origin, read_tiff
from terraflow.errors import missing_extra, unreadable

HEADER = struct.Struct("<2sQQQ")
PARTS = 3


@dataclass(frozen=True)
class Item:
    path: Path
    start: int
    row: Mapping[str, Any]

    def array(self) -> np.ndarray:
        with self.path.open("rb") as file:
            file.seek(self.start)
            content = file.read(self.row["tortilla:length"])
        if self.row["tortilla:file_format"] != "HDF5":
            return read_tiff(content)
        try:
            import h5py
        except ImportError as error:
            raise missing_extra("Reading HDF5") from error
        with h5py.File(io.BytesIO(content)) as file:
            return np.asarray(file["data"])


def tortilla_entries(root: Path, name: str, read: Callable[[dict[str, Item]], Chip]) -> list[Entry]:
    """`read` gets a sample's children by their ids."""
    files = f"geobench_{name}.tortilla" if name == "kuro_siwo" else f"three files geobench_{name}.000N.part.tortilla"
    origin = Origin(f"GEO-Bench-2's {name}", files, f"https://huggingface.co/datasets/aialliance/{name}")
    paths = sorted(root.glob(f"*{name}*.tortilla")) or sorted(root.glob(f"{name}/*.tortilla"))
    if not paths:
        raise origin.lacks(root, f"{name} tortilla")
    footers = [_items(path, 0) for path in paths]
    if ".part." in paths[0].name:
        parts = max(PARTS if paths[0].name.startswith("geobench_") else 1, *(count for _, count in footers))
        stem = paths[0].name.partition(".")[0]
        origin.require(paths[0].with_name(f"{stem}.{part:04}.part.tortilla") for part in range(parts))

    def read_sample(sample: Item) -> Chip:
        return read({child.row["tortilla:id"]: child for child in _items(sample.path, sample.start)[0]})

    return [
        Entry(item.row["tortilla:id"], item.row["tortilla:data_split"], [item.path], partial(read_sample, item))
        for items, _ in footers
        for item in items
        if item.row["tortilla:data_split"] in SPLITS
    ]


def _items(path: Path, start: int) -> tuple[list[Item], int]:
    """The items of the tortilla that begins at `start`, and how many parts it says there are."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            magic, offset, length, parts = HEADER.unpack(file.read(HEADER.size))
            if magic != b"#y":
                raise ValueError(magic)
            file.seek(start + offset)
            rows = pyarrow.parquet.read_table(io.BytesIO(file.read(length))).to_pylist()
    except (OSError, ValueError, struct.error) as error:
        raise unreadable(path, "a tortilla") from error
    return [Item(path, start + row["tortilla:offset"], row) for row in rows], parts
