"""Tell one run's inputs from another's."""

import hashlib


def fingerprint(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]
