"""Tiny generated scenes in the real format."""

import numpy as np
import rasterio
from affine import Affine

from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import find_scenes

WEST, NORTH = 500_000, 5_000_000
DATES = ("2021-05-01", "2021-06-10")


def write(path, values, *, metres=10, west=WEST, north=NORTH, crs="EPSG:32633", bands=None, **profile):
    values = np.asarray(values)
    values = values[None] if values.ndim == 2 else values
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    driver = (
        {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True} if path.suffix == ".jp2" else {"driver": "GTiff"}
    )
    scaling = profile.pop("scaling", None)
    profile = {"transform": Affine(metres, 0, west, 0, -metres, north), **driver, **profile}
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, crs=crs, **profile
    ) as file:
        if scaling:
            file.scales, file.offsets = ((number,) * count for number in scaling)
        if bands:
            file.descriptions = bands
        file.write(values)
    return path


def flat(value, bands=1, side=8, dtype="float32"):
    return np.full((bands, side, side), value, dtype)


def read(path):
    with rasterio.open(path) as file:
        return file.read().squeeze(axis=0) if file.count == 1 else file.read()


def scene_at(folder, **selection):
    (scene,) = find_scenes([folder], Selection(**selection))
    return scene


def read_all(folder, **selection):
    scene = scene_at(folder, **selection)
    return scene.read(scene.grid, {name: layer.bands for name, layer in scene.layers.items()})


def chequered(folder, height=96, width=96, seed=0, codes=(0, 7), **where):
    """Squares of two classes that both sensors tell apart. Returns the labels, which are also in `labels.tif`."""
    random = np.random.default_rng(seed)
    squares = random.integers(2, size=(-(-height // 16), -(-width // 16)))
    truth = np.kron(squares, np.ones((16, 16), int))[:height, :width]
    for day in DATES:
        optical = 1000 + np.array([600, -500])[:, None, None] * truth + random.normal(0, 50, (2, height, width))
        write(folder / "S2L2A" / f"{day}.tif", optical.astype("uint16"), bands=("B04", "B08"), **where)
    radar = -15 + 5 * truth + random.normal(0, 1, (2, height, width))
    write(folder / "S1GRD" / "2021-05-20.tif", radar.astype("float32"), bands=("VV", "VH"), **where)
    labels = np.array(codes, "int32")[truth]
    write(folder / "labels.tif", labels, **where)
    return labels


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
