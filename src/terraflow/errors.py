"""The one exception that users are meant to see."""

from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """A mistake in the user's input. The message names the file, the cause and the fix."""


def listing(items: Iterable[object], most: int = 14) -> str:
    """Items for a message, cut short where there are many."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def missing_extra(purpose: str) -> UserError:
    return UserError(f"{purpose} needs more packages. Install them:  pip install 'terraflow-eo[all]'")


def unreadable(path: Path, kind: str, present: bool = False) -> UserError:
    if not (present or path.exists()):
        return UserError(f"{path} does not exist. Check the path.")
    return UserError(
        f"{path} can't be read: it is truncated, damaged or not {kind}. Copy or export it again, or remove it."
    )
