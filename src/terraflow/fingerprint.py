"""Tell one run's inputs from another's."""

import hashlib
from typing import Any


def fingerprint(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]


def digest(*buffers: Any) -> str:
    """Of bytes, or of contiguous arrays."""
    return fingerprint([hashlib.sha256(buffer).digest() for buffer in buffers])
