"""The checkpoint that lets a killed run go on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terraflow.progress import note
from terraflow.staging import lock

FOLDER = ".training"


@contextmanager
def workspace(model: Path) -> Iterator[Path]:
    """Where a run keeps its state. That stays after a failure, and goes once the block has saved the model."""
    folder = model / FOLDER
    held = lock(folder, f"training {model}")
    try:
        with held:
            yield folder
        shutil.rmtree(folder)
    finally:
        if not any(any(folder.glob(pattern)) for pattern in ("*.ckpt", "*.json", "*/*.safetensors")):
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                model.rmdir()


def checkpoint_in(folder: Path, run: str) -> Path:
    """`run` changes with any input or setting, so that two different runs are never mixed."""
    if not any(folder.glob(f"{run}*.ckpt")) and any(folder.glob("*.ckpt")):
        note(f"The unfinished run in {folder.parent} had other data or settings, so this one starts anew.")
    return folder / f"{run}.ckpt"


@contextmanager
def checkpoint_for(model: Path, run: str) -> Iterator[Path]:
    with workspace(model) as folder:
        yield checkpoint_in(folder, run)
