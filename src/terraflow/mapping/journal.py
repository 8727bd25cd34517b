"""A map's finished tiles, on disk beside it until it is whole."""

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np

from terraflow.errors import UserError
from terraflow.mapping.products import Product, planes_of
from terraflow.mapping.tiles import Index, Sums, Tiles
from terraflow.mapping.writing import Piece
from terraflow.progress import note
from terraflow.staging import lock

WHOLE = "whole"
STEPS = list(product((0, 1), repeat=2))  # down and right, from a tile to those that it reaches


class Journal:
    """A tile's file holds its part of each product, and the sums that reach into its neighbours."""

    def __init__(self, folder: Path, tiles: Tiles, products: Sequence[Product]) -> None:
        self.folder, self.tiles, self.products = folder, tiles, products

    def has(self, index: Index) -> bool:
        return zipfile.is_zipfile(self._path(index))

    def add(self, index: Index, sums: Sums) -> None:
        """The tiles above and to the left must be there."""
        side, arrays = self.tiles.side, {}
        for down, right in STEPS if sums is not None else ():
            assert sums is not None
            arrays[f"{down}{right}"] = sums[:, down * side : (down + 1) * side, right * side : (right + 1) * side]
        pieces = [arrays.pop("00")] if arrays else []
        for down, right in STEPS[1:] if self.tiles.reach else ():
            if index[0] >= down and index[1] >= right:
                pieces += self._arrays((index[0] - down, index[1] - right), [f"{down}{right}"])
        if any(piece.any() for piece in pieces):
            total = np.zeros((len(pieces[0]), *self.tiles.grid_of(index).shape.yx), np.float32)
            for piece in pieces:
                total[:, : piece.shape[1], : piece.shape[2]] += piece
            with np.errstate(invalid="ignore"):
                planes = planes_of(self.products, total[1:] / total[0])
            arrays |= {each.kind: values for each, values in zip(self.products, planes, strict=True)}
        np.savez(draft := self.folder / "draft.npz", allow_pickle=False, **arrays)
        draft.replace(self._path(index))

    @property
    def is_whole(self) -> bool:
        return (self.folder / WHOLE).exists()

    def close(self) -> None:
        """The map is written. A mark of that stays, for a run that is stopped at a later one."""
        (self.folder / WHOLE).touch()
        for path in self.folder.glob("*.npz"):
            path.unlink()

    def pieces(self) -> Iterator[Piece]:
        for index in product(range(self.tiles.shape[0]), range(self.tiles.shape[1])):
            if planes := self._arrays(index, [each.kind for each in self.products]):
                yield *self.tiles.corner(index), planes

    def _arrays(self, index: Index, names: Sequence[str]) -> list[np.ndarray]:
        try:
            with np.load(self._path(index)) as stored:
                return [stored[name] for name in names if name in stored]
        except (zipfile.BadZipFile, ValueError, EOFError) as error:
            self._path(index).unlink()
            raise UserError(f"{self._path(index)} was damaged. The same command makes it again.") from error

    def _path(self, index: Index) -> Path:
        return self.folder / f"{index[0]}-{index[1]}.npz"


@contextmanager
def journal_folder(path: Path, run: str) -> Iterator[Path]:
    """It stays, if it holds work, until `forget`. `run` changes with any input, so that two runs are never mixed."""
    home = _home(path)
    held = lock(home, f"making {path}")
    try:
        with held:
            for other in [each for each in home.iterdir() if each.is_dir() and each.name != run]:
                note(f"The unfinished {path.name} had other inputs or another model, so it starts anew.")
                shutil.rmtree(other)
            # What a kill left of the last step.
            for drafts in (home / run).glob(".terraflow-*"):
                shutil.rmtree(drafts)
            (home / run).mkdir(exist_ok=True)
            yield home / run
    finally:
        if not any(home.glob("*/*-*.npz")) and not any(home.glob(f"*/{WHOLE}")):
            forget(path)


def forget(path: Path) -> None:
    shutil.rmtree(_home(path), ignore_errors=True)


def _home(path: Path) -> Path:
    return path.with_name(f".{path.name}.unfinished")
