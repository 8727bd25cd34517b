"""What the verbs hand back to Python."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from terraflow.verbs.arguments import Data, only_table, origins_of


class Findings(dict[str, Any]):
    """A dictionary that shows itself as the command line would print it."""

    def __init__(self, content: dict[str, Any], lines: Callable[[dict[str, Any]], Iterator[str]]) -> None:
        super().__init__(content)
        self._lines = lines

    def __repr__(self) -> str:
        try:
            return "\n".join(self._lines(self))
        except KeyError:
            return super().__repr__()


def in_memory(write: Callable[[Path], Iterable[Path]], data: Data) -> Any:
    """What `write` makes: a DataFrame of a table, a Dataset of a scene, or those of several scenes by name."""
    with TemporaryDirectory() as folder:
        if only_table(origins_of(data)) is not None:
            import pandas as pd

            (path,) = write(Path(folder, "answers.parquet"))
            return pd.read_parquet(path)
        from terraflow.data.arrays import as_dataset
        from terraflow.data.raster_file import YEAR_TAG, open_raster

        scenes = defaultdict(list)
        for path in write(Path(folder)):
            scenes[path.stem.replace(f".{open_raster(path).tags.get(YEAR_TAG)}", "")].append(path)
        datasets = {name: as_dataset(paths) for name, paths in scenes.items()}
    return datasets if len(datasets) > 1 else datasets.popitem()[1]
