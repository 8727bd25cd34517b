"""Progress and remarks, on stderr."""

from rich.console import Console
from rich.progress import Progress

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


def progress_bar() -> Progress:
    return Progress(console=_console, transient=True, disable=not _console.is_interactive)
