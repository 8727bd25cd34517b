"""Files appear under their names only when they are whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block succeeds. Its sub-folders are thrown away."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".terraflow-", dir=folder) as name:
        yield Path(name)
        for file in sorted(Path(name).iterdir()):
            if file.is_file():
                file.replace(folder / file.name)
