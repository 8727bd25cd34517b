"""Whether images make one scene, a scene for each chip, or a muddle."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from terraflow.data.grid import find_places, whereabouts
from terraflow.data.raster_file import RasterFile
from terraflow.data.sensors import CLOUD_MASKS, SENSORS
from terraflow.data.sources.image import Image
from terraflow.data.sources.naming import wording
from terraflow.errors import UserError, listing
from terraflow.stated import SCENE_FILE


def split_into_scenes(root: Path, images: Sequence[Image], by_chip: bool | None) -> dict[str, list[Image]]:
    """The images of each chip, or all of them under an empty name."""
    _refuse_nested_scenes(root, images)
    chips = defaultdict(list)
    for image in images:
        chips[image.name.chip].append(image)
    if by_chip is None:
        by_chip = "" not in chips and _are_chips(chips)
    if not by_chip:
        _refuse_strays(images)
        return {"": list(images)}
    # A file that names no chip, such as one large DEM, serves them all.
    shared = chips.pop("", [])
    for members in chips.values():
        _refuse_strays(members)
    return {chip: members + shared for chip, members in sorted(chips.items())} or {"": shared}


def refuse_mixtures(images: Sequence[Image], admitted: Collection[str]) -> None:
    """`farm_<date>_evi.tif` and `farm_<date>_lst.tif` are no series of one thing."""
    first: dict[object, Path] = {}
    for image in images:
        modality, path = image.name.modality, image.raster.path
        if modality in (*SENSORS, *CLOUD_MASKS, *admitted) or not isinstance(image.raster, RasterFile):
            continue
        if wording(path) != wording(other := first.setdefault((modality, image.raster.grid), path)):
            raise UserError(
                f"{other} and {path} would both be {modality}, but their names suggest different things.\n"
                f"Give each its own folder or, if they are one modality, say so in {SCENE_FILE}:  {modality}: {{}}"
            )


def _are_chips(chips: dict[str, list[Image]]) -> bool:
    """Tiles adjoin, and products of one place repeat its grid under other names. Chips do neither."""
    grids = [members[0].raster.grid for members in chips.values()]
    return len(set(grids)) == len(grids) > 1 and bool(find_places(grids, margin=1).any())


def _refuse_nested_scenes(root: Path, images: Sequence[Image]) -> None:
    homes = defaultdict(set)
    for name in (image.name for image in images if image.name.modality not in CLOUD_MASKS):
        homes[name.modality].add("/".join(name.home) or ".")
    for modality, places in homes.items():
        if len(places) > 1:
            raise UserError(
                f"{root} has {modality} in several folders ({listing(sorted(places), 3)}). "
                f"If each is a scene, give them all:  {root}/*\n"
                f"If they are one scene, say which files make a modality in {SCENE_FILE}:  "
                f"{modality}: {{files: '*{modality}*'}}"
            )


def _refuse_strays(images: Sequence[Image]) -> None:
    """A file far from the rest has a wrong CRS or is in the wrong folder, and would stretch the scene's grid."""
    rasters = list(dict.fromkeys(image.raster for image in images if not image.raster.remote))
    if len({raster.grid for raster in rasters}) < 2:
        return
    places = find_places([raster.grid for raster in rasters], margin=1)
    if places.any():
        in_main_place = places == np.bincount(places).argmax()
        usual, stray = rasters[in_main_place.argmax()], rasters[in_main_place.argmin()]
        raise UserError(
            f"{stray.path} ({whereabouts(stray.grid)}) lies far from {usual.path} ({whereabouts(usual.grid)}), "
            "and a scene is one area. Check their CRS, or give each area a folder of its own.\n"
            f"If the files are named for their chips, say so in {SCENE_FILE}:  by_chip: true"
        )
