"""The checkpoint that lets a killed run go on."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from terraflow.errors import UserError
from terraflow.progress import note
from terraflow.training.ground import Ground

FOLDER = ".training"


def fingerprint(ground: Ground, *settings: object) -> str:
    """Changes with any input file or setting, so that two different runs are never mixed."""
    digest = hashlib.sha256(repr(settings).encode())
    digest.update(repr([labels.version() for labels in dict.fromkeys(site.labels for site in ground.sites)]).encode())
    for site in ground.sites:
        acquisitions = [each for layer in site.scene.layers.values() for each in layer.acquisitions]
        rasters = [source.raster for each in acquisitions for source in each.sources]
        rasters += [mask.raster for each in acquisitions for mask in each.masks]
        files = [raster.version() for raster in dict.fromkeys(rasters)]
        readings = [
            (
                each.time,
                [(source.bands, source.conversion) for source in each.sources],
                [mask.cloudy for mask in each.masks],
            )
            for each in acquisitions
        ]
        digest.update(repr((files, readings)).encode() + site.validation_cells.tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def checkpoint_for(model: Path, run: str) -> Iterator[Path]:
    """Where the run keeps its state. That stays after a failure, and goes once the block has saved the model."""
    folder = model / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / f"{run}.ckpt"
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another run is training {model}. Wait for it, or choose another --out.") from error
    try:
        with lock:
            if not checkpoint.exists() and any(folder.glob("*.ckpt")):
                note(f"The unfinished run in {model} had other data or settings, so this one starts anew.")
            yield checkpoint
        shutil.rmtree(folder)
    finally:
        if not any(folder.glob("*.ckpt")):
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                model.rmdir()
