"""Simulated data for pretraining: series whose change depends on the gap, and shards laid out as SSL4EO-S12's."""

import io
import tarfile
import warnings
import zipfile
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from scipy.ndimage import zoom

from terraflow.data.sensors import usual_bands

PERIOD = 120
SEASONS = np.array(["2020-02-10", "2020-05-12", "2020-08-15", "2020-11-16"], "M8[ns]")
RADAR_LAG = np.timedelta64(3, "D")


def cycling_scenes(count, side=64, dates=8, seed=0):
    """Half of the fields circle through two bands in PERIOD days, each from its own phase: only the gap tells how far.

    The others stay as they are, nearer the centre, so that copying a date is worth something.
    """
    random, scenes = np.random.default_rng(seed), []
    for number in range(count):
        days = np.sort(random.choice(PERIOD, dates, replace=False))
        phases, lots = np.kron(random.random((2, side // 32, side // 32)), np.ones((32, 32)))
        moves = lots < 0.5
        angles = 2 * np.pi * (phases + moves * days[:, None, None] / PERIOD)
        values = (
            0.5
            + (0.15 + 0.15 * moves) * np.stack([np.cos(angles), np.sin(angles)])
            + random.normal(0, 0.02, (2, *angles.shape))
        )
        west, first = 400_000 + 20 * side * number, date(2020, 1, 1) + timedelta(int(random.integers(365)))
        grid = GeoBox.from_bbox((west, 5_000_000, west + 10 * side, 5_000_000 + 10 * side), "EPSG:32632", resolution=10)
        coordinates = xr_coords(grid) | {"time": np.datetime64(first, "ns") + days.astype("m8[D]")}
        bands = {name: (("time", "y", "x"), band.astype("float32")) for name, band in zip("ab", values, strict=True)}
        scenes.append({"cycle": xr.Dataset(bands, coordinates)})
    return scenes


def place(folder, key):
    """One place of one modality, as the WebDataset has it. It compresses about as well as imagery does."""
    random, bands = np.random.default_rng(key), usual_bands(folder.removeprefix("S2") if folder == "S2RGB" else folder)
    shape = (1 if folder == "DEM" else 4, len(bands) or 1, 264, 264)
    ground = zoom(random.random((shape[0], 1, 12, 12)), (1, 1, 22, 22), order=1) + 0.03 * random.random(shape)
    low, high, dtype = {"S1GRD": (-25, -5, "f2"), "S2RGB": (0, 240, "u1"), "LULC": (1, 8, "u1")}.get(
        folder, (50, 4000, "i2")
    )
    variables = {"bands": (("time", "band", "y", "x"), (low + (high - low) * ground).astype(dtype))}
    times = np.zeros(1, "M8[ns]") if folder == "DEM" else SEASONS + RADAR_LAG * (folder == "S1GRD")
    if folder in ("S2L2A", "S2L1C"):
        clouds = np.zeros((4, 264, 264), "u1")
        clouds[0, :50], clouds[1, :50] = 1, 4
        variables["cloud_mask"] = (("time", "y", "x"), clouds)
    return xr.Dataset(variables, {"time": times.astype("int64"), "band": [*bands] or [folder]})


def chunk(folder, keys):
    """Places of one modality, as the Zarr packaging has them: with the offset, and the radar's images out of order."""
    joined = xr.concat([place(folder, key) for key in keys], "sample").assign_coords(
        sample=[f"{key:07}" for key in keys]
    )
    times = joined["time"].values.astype("M8[ns]")
    joined = joined.assign_coords(time=range(4))
    order = [2, 0, 3, 1] if folder == "S1GRD" else [0, 1, 2, 3]
    joined["bands"].values = joined["bands"].values[:, order] + (1000 if folder in ("S2L2A", "S2L1C") else 0)
    names = [f"S1B_IW_GRDH_1SDV_{time.astype('M8[D]').item():%Y%m%d}T214646_035000" for time in times[order]]
    return joined.assign(
        time_=(("sample", "time"), [times] * len(keys)), file_id=(("sample", "time"), np.array([names] * len(keys)))
    )


def zipped(dataset):
    chunks = [1 if dimension == "time" else size for dimension, size in dataset["bands"].sizes.items()]
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset.to_zarr(f"{folder}/store", zarr_format=2, encoding={"bands": {"chunks": chunks}})
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in Path(folder, "store").rglob("*"):
                archive.write(path, path.relative_to(f"{folder}/store"))
        return buffer.getvalue()


def write_ssl4eo(root, packaging, folders, shards, places):
    """`shards` is how many each split has, and `packaging` is tar or zarr."""
    start = 0
    for split, count in shards.items():
        for number in range(1, count + 1):
            keys = range(start, start := start + places)
            for folder in folders:
                (root / split / folder).mkdir(parents=True, exist_ok=True)
                if packaging == "zarr":
                    name = f"ssl4eos12_{split}_seasonal_data_{number:06}.zarr.zip"
                    (root / split / folder / name).write_bytes(zipped(chunk(folder, keys)))
                    continue
                with tarfile.open(root / split / folder / f"ssl4eos12_shard_{number:06}.tar", "w") as archive:
                    for key in keys:
                        member, content = tarfile.TarInfo(f"{key:07}.zarr.zip"), zipped(place(folder, key))
                        member.size = len(content)
                        archive.addfile(member, io.BytesIO(content))
    return root
