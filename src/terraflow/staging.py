"""Files appear under their names only when they are whole."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

from filelock import FileLock, Timeout

from terraflow.errors import UserError

T = TypeVar("T")


@contextmanager
def staged(folder: Path, work: Path | None = None) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block succeeds. Its sub-folders are thrown away.

    It lies in `folder`, or in `work` on the same disk.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".terraflow-", dir=work or folder) as name:
        yield Path(name)
        for file in sorted(Path(name).iterdir()):
            if file.is_file():
                file.replace(folder / file.name)


def remembered(path: Path, compute: Callable[[], T]) -> T:
    """A result that JSON can hold, computed once."""
    if not path.exists():
        content = json.dumps(compute(), indent=2)
        with staged(path.parent) as scratch:
            (scratch / path.name).write_text(content, encoding="utf-8")
    return cast(T, json.loads(path.read_bytes()))


def lock(folder: Path, work: str) -> AbstractContextManager[object]:
    """Held until its block ends. `work` is what another run would be doing."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / "lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another run is {work}. Wait for it, or choose another --out.") from error
