"""Unlabelled imagery for pretraining: square places, kept in shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median_low
from typing import Protocol

import numpy as np
from odc.geo.geobox import GeoBox

from terraflow.data.grid import at_pixel_size, find_places, neighbours, part, pixel_size
from terraflow.data.layout import layout_of
from terraflow.data.observations import Sample
from terraflow.data.scene import Bands, Scene
from terraflow.data.split import ENOUGH_SCENES
from terraflow.errors import UserError
from terraflow.stated import Kind

LARGEST_PLACE = 256
PLACE_BYTES = 128 * 2**20
PLACES_PER_SHARD = 64
ENOUGH_PLACES = 20
VALIDATION_SHARE = 0.1
MOST_VALIDATION_PLACES = 256
TRAINS, VALIDATES, UNUSED = range(3)


class Shard(Protocol):
    """Whatever can't be read raises a UserError that names it."""

    @property
    def name(self) -> str: ...

    def version(self) -> object: ...

    def __len__(self) -> int: ...

    def __getitem__(self, place: int) -> Sample:
        """Its values may keep their stored type, and mean nothing where they are not valid."""


@dataclass(frozen=True)
class Corpus:
    training: Sequence[Shard]
    validation: Sequence[Shard]
    bands: Bands
    static: set[str]
    kinds: dict[str, Kind]
    pixel_size: float
    window: int
    place_bytes: int
    split: str
    read_whole: bool = False  # no place of a shard can be read without the others


@dataclass(frozen=True)
class SceneShard:
    scene: Scene
    bands: Bands
    grids: Sequence[GeoBox]

    @property
    def name(self) -> str:
        return str(self.scene.path)

    def version(self) -> object:
        return self.scene.version(), self.bands, [(grid.shape.yx, tuple(grid.affine)) for grid in self.grids]

    def __len__(self) -> int:
        return len(self.grids)

    def __getitem__(self, place: int) -> Sample:
        return self.scene.read(self.grids[place], self.bands)


def corpus_of(scenes: Sequence[Scene], window: int | None, largest_window: int) -> Corpus:
    """The split is the same for every seed, so that runs can share their tokens and be compared."""
    bands, static = layout_of(scenes)
    metres = median_low(pixel_size(scene.grid) for scene in scenes)
    grids = [at_pixel_size(scene.grid, metres) for scene in scenes]
    bytes_per_pixel = max(scene.bytes_per_pixel(bands) for scene in scenes)

    def suits(side: int) -> bool:
        enough = sum(len(_squares(grid, side)) for grid in grids) >= ENOUGH_PLACES
        return enough and side**2 * bytes_per_pixel <= PLACE_BYTES

    side = next((side for side in range(LARGEST_PLACE, 32, -32) if suits(side)), 32)
    usual = median_low(min(grid.shape.yx) for grid in grids)
    window = window or max(min(largest_window, side, usual) // 32 * 32, 32)
    side = max(side, window)
    places = [_squares(grid, side) for grid in grids]
    roles, split = _roles(grids, places)
    if not (roles == TRAINS).any():
        raise UserError(f"{scenes[0].path} is too small to hold a part of it out for validation. Give a larger area.")

    shards: dict[int, list[Shard]] = {TRAINS: [], VALIDATES: []}
    by_scene = np.split(roles, np.cumsum([len(own) for own in places])[:-1])
    for scene, own, own_roles in zip(scenes, places, by_scene, strict=True):
        for role, found in shards.items():
            members = [own[place] for place in np.flatnonzero(own_roles == role)]
            for start in range(0, len(members), PLACES_PER_SHARD):
                found.append(SceneShard(scene, bands, members[start : start + PLACES_PER_SHARD]))
    kinds = {name: layer.kind for scene in scenes for name, layer in scene.layers.items()}
    return Corpus(
        shards[TRAINS], shards[VALIDATES], bands, static, kinds, metres, window, side**2 * bytes_per_pixel, split
    )


def _squares(grid: GeoBox, side: int) -> list[GeoBox]:
    """A strip of less than half a side at the edge goes to its neighbour."""
    edges = ([*range(0, max(length - side // 2 + 1, 1), side), length] for length in grid.shape.yx)
    spans = (zip(starts, np.diff(starts).tolist(), strict=False) for starts in edges)
    return [part(grid, top, left, height, width) for (top, height), (left, width) in product(*spans)]


def _roles(grids: Sequence[GeoBox], places: Sequence[Sequence[GeoBox]]) -> tuple[np.ndarray, str]:
    """Ground that validates never trains, in any scene."""
    areas, squares = find_places(grids), [square for own in places for square in own]
    units, unit = np.repeat(areas, [len(own) for own in places]), "scenes"
    if areas.max() + 1 < ENOUGH_SCENES:
        numbers = {square: number for number, square in enumerate(dict.fromkeys(squares))}
        units, unit = np.array([numbers[square] for square in squares]), "blocks"
    total = int(units.max()) + 1
    amount = max(1, round(total * min(VALIDATION_SHARE, MOST_VALIDATION_PLACES / len(units))))
    held_out = np.isin(units, np.random.default_rng(0).choice(total, amount, replace=False))
    roles = np.full(len(squares), TRAINS)
    if unit == "blocks" and areas.max() + 1 < len(grids):
        first, second = neighbours(squares)
        roles[second[held_out[first]]] = UNUSED
    return np.where(held_out, VALIDATES, roles), f"{amount} of {total} {unit}"
