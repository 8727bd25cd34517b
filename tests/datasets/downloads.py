"""Tiny generated downloads, in the layouts that the datasets are published in."""

import io
import json
import struct

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.simulated_archives import zipped
from tests.scenes import write

SIDE = 32
RANDOM = np.random.default_rng(0)


def stripes(*codes):
    return np.repeat(np.resize(codes, 8), SIDE // 8)[:, None].repeat(SIDE, axis=1)


def noisy(level, *shape, dtype="float32"):
    return (np.reshape(level, (-1, *[1] * (len(shape) + 1))) * RANDOM.uniform(0.9, 1.1, (*shape, SIDE, SIDE))).astype(
        dtype
    )


def tortilla(items, parts=1):
    """`items` are each one's id, format, split and bytes."""
    offsets = np.cumsum([200, *(len(content) for *_, content in items)])
    columns = ["tortilla:id", "tortilla:file_format", "tortilla:data_split"]
    footer = pd.DataFrame([item[:3] for item in items], columns=columns)
    footer["tortilla:offset"], footer["tortilla:length"] = offsets[:-1], np.diff(offsets)
    footer.to_parquet(table := io.BytesIO())
    header = struct.pack("<2sQQQ", b"#y", offsets[-1], len(table.getvalue()), parts).ljust(200, b"\0")
    return header + b"".join(content for *_, content in items) + table.getvalue()


def kuro_layers():
    """Power of -10, -20 and -30 dB in time order, a DEM with an outlier, and a last stripe that is not valid."""
    dem = noisy(100, 1)
    dem[0, 0, :2] = -32768, 1e6
    return (
        noisy([0.1, 0.01, 0.001], 3, 2),
        dem,
        stripes(0, 1, 2, 3).astype("u1"),
        stripes(1, 1, 1, 1, 1, 1, 0, 0).astype("u1"),
    )


def kuro_siwo_geobench(root):
    samples = []
    for number, split in enumerate(["train", "train", "validation", "test"]):
        power, *others = kuro_layers()
        names = ["pre_event_1", "pre_event_2", "post_event", "dem", "mask", "invalid_data"]
        leaves = [write(root / "leaf.tif", values).read_bytes() for values in (*power, *others)]
        children = [(name, "GTiff", split, leaf) for name, leaf in zip(names, leaves, strict=True)]
        samples.append((f"sample_{number}", "TORTILLA", split, tortilla(children)))
    (root / "geobench_kuro_siwo.tortilla").write_bytes(tortilla(samples))


def kuro_siwo(root):
    """The last training tile has no flood."""
    for event, tile in (
        (118, "01/0a"),
        (118, "01/0b"),
        (514, "01/0c"),
        (321, "02/0d"),
        (130, "01/0e"),
        (118, "00/0f/00"),
    ):
        folder, (power, dem, mask, valid) = root / f"data/{event}/{tile}", kuro_layers()
        for step, day, image in zip(("SL2", "SL1", "MS1"), ("20150109", "20150121", "20150202"), power, strict=True):
            for band, values in zip(("IVV", "IVH"), image, strict=True):
                write(folder / f"{step}_{band}_{event}_01_{day}.tif", values, crs="EPSG:3857", nodata=0)
        for name, values in (("DEM", dem), ("MLU", mask % 2 if event == 130 else mask), ("MNA", valid)):
            write(folder / f"MK0_{name}_{event}_01_20150202.tif", values, crs="EPSG:3857")


def pastis(root, radar=True):
    features = []
    for fold in range(1, 6):
        properties = {"ID_PATCH": 10000 + fold, "Fold": fold, "TILE": "t30uxv"}
        for sensor, first in (("S2", 1), ("S1A", 2), ("S1D", 3))[: 3 if radar else 1]:
            values = noisy(200 * np.arange(1, 13), 12, 10, dtype="i2") if first == 1 else noisy(-12, 12, 3, dtype="f2")
            (root / f"DATA_{sensor}").mkdir(exist_ok=True)
            np.save(root / f"DATA_{sensor}/{sensor}_{10000 + fold}.npy", values)
            days = dict(sorted((str(frame), 20190100 + 100 * frame + first) for frame in range(12)))
            properties[f"dates-{sensor}"] = json.dumps(days) if fold % 2 else days
        (root / "ANNOTATIONS").mkdir(exist_ok=True)
        np.save(root / f"ANNOTATIONS/TARGET_{10000 + fold}.npy", np.uint8([stripes(0, 1, 19), stripes(7), stripes(9)]))
        features.append({"type": "Feature", "properties": properties, "geometry": None})
    (root / "metadata.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def impactmesh(root, disaster, codes=(0, 1, -1)):
    """The radar's dates are in its attributes, and the optical ones only in its coordinate."""
    (root / "split").mkdir(exist_ok=True)
    times = np.array(["2021-05-01T10:00", "2021-06-01T10:00", "2021-06-10T10:00", "NaT"], "M8[ns]")
    stated = {"datetime": "2021-05-03T05:00:00;2021-05-28T05:00:00;2021-06-09T05:00:00;2021-07-09T05:00:00"}
    for split, count in (("train", 2), ("val", 1), ("test", 1)):
        names = [f"EMSR{len(split)}0{number}_1_30UXE_x614855_y5973395" for number in range(count)]
        (root / f"split/impactmesh_{disaster}_{split}.txt").write_text("\n".join(names) + "\n")
        for name in names:
            optical, radar = noisy([400, 800, 1200, 1600], 4, 12, dtype="i2"), noisy(-12, 4, 2)
            optical[0, :, 0, 0], radar[0, :, 0, 0] = -9999, np.nan
            for sensor, values, attributes in (("S2L2A", optical, {}), ("S1RTC", radar, stated)):
                cube = xr.Dataset({"bands": (("time", "band", "y", "x"), values)}, {"time": times}, attributes)
                (root / "data" / sensor).mkdir(parents=True, exist_ok=True)
                (root / f"data/{sensor}/{name}_{sensor}.zarr.zip").write_bytes(zipped(cube))
            write(root / f"data/DEM/{name}_DEM.tif", noisy(100, 1, dtype="i2"))
            mask = "flood" if disaster == "flood" else "wildfire"
            write(root / f"data/MASK/{name}_annotation_{mask}.tif", stripes(*codes).astype("i1"))


def multicrop(root):
    rows = ["chip_id,first_img_date,middle_img_date,last_img_date"]
    for split, numbers in (("training", range(5)), ("validation", [5])):
        names = [f"chip_003_{number:03}" for number in numbers]
        for name in names:
            write(root / f"{split}_chips/{name}_merged.tif", noisy(100 * np.arange(1, 19), 18, dtype="i2"), metres=30)
            write(root / f"{split}_chips/{name}.mask.tif", stripes(0, 3, 13).astype("u1"), metres=30)
            rows.append(f"{name},2022-03-08,2022-06-21,2022-09-24")
        (root / f"{split}_data.txt").write_text("\n".join(names))
    (root / "chips_df.csv").write_text("\n".join(rows))
