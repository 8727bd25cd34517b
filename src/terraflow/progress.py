"""Progress and remarks, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn

SECONDS_BETWEEN_LINES = 30

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


def progress_bar(*columns: ProgressColumn) -> Progress:
    return Progress(*columns, console=_console, transient=True, disable=not _console.is_interactive)


@contextmanager
def area_progress(name: str, km2: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the square kilometres just done. A log gets a line now and then."""
    start = logged = time.monotonic()
    done = 0.0
    with progress_bar(TextColumn("{task.description}", markup=False), BarColumn()) as bar:
        task = bar.add_task(f"Mapping {name}", total=km2)

        def advance(more: float) -> None:
            nonlocal done, logged
            done, now = done + more, time.monotonic()
            rate = done / max(now - start, 1e-3)
            left = timedelta(seconds=round(max(km2 - done, 0) / rate))
            text = f"Mapping {name}: {done / km2:.0%}, {rate:.3g} km²/s, {left} left"
            bar.update(task, completed=done, description=text)
            if bar.disable and now - logged > SECONDS_BETWEEN_LINES:
                note(text)
                logged = now

        yield advance
