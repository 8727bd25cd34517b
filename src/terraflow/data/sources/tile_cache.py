"""Downloaded pixels, on disk."""

import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from terraflow.caching import cache_folder
from terraflow.fingerprint import fingerprint
from terraflow.staging import staged

MOST_BYTES = 10 * 2**30
PRUNE_EVERY = 500
_stored = itertools.count()


def cached(key: object, download: Callable[[], np.ndarray]) -> np.ndarray:
    path = cache_folder() / "tiles" / f"{fingerprint(key)}.npy"
    # The cache only saves time, so one that is damaged or can't be written is no error.
    with suppress(OSError, ValueError, EOFError):
        os.utime(path)
        return np.asarray(np.load(path))
    values = download()
    with suppress(OSError):
        with staged(path.parent) as scratch:
            np.save(scratch / path.name, values)
        if next(_stored) % PRUNE_EVERY == 0:
            _prune(path.parent)
    return values


def _prune(folder: Path) -> None:
    """Keep the tiles that were used last."""
    room = MOST_BYTES
    for stat, path in sorted(
        ((path.stat(), path) for path in folder.glob("*.npy")), key=lambda tile: -tile[0].st_mtime
    ):
        if (room := room - stat.st_size) < 0:
            path.unlink()
