"""The one exception that users are meant to see."""

from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in the user's input. The message names the file, the cause and the fix."""


def listing(items: Iterable[object], most: int = 14) -> str:
    """Items for a message, cut short where there are many."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
