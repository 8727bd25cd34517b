"""Against a server on loopback, with real items and generated rasters."""

import json
import logging
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer
from rasterio.windows import from_bounds

import terraflow
from terraflow import UserError
from tests import stac_server
from tests.scenes import read_all, scene_at, snapshot, write

RED, INFRARED, HALF_SIDE = 400, 1500, 600
KEYS = {"B04": ("red", "B04", "B04_10m"), "B08": ("nir", "B08", "B08_10m"), "SCL": ("scl", "SCL", "SCL_20m")}
BUCKETS = {"cdse": "eodata", "planetary-computer": "signed", "earth-search": "open"}
# Whether each item's pixels hold the +1000, by its catalogue's documentation.
HAS_OFFSET = {
    "cdse/*": True,
    "earth-search/*c1*": True,
    "earth-search/*13TDE*": False,
    "earth-search/*32TMT*_0_*": False,
    "earth-search/*32TMT*_1_*": False,
    "earth-search/*_20EPT*": False,
    "earth-search/*28QCH*": False,
    "planetary-computer/*T06VVN*": False,
    "planetary-computer/*T47XML*": True,
}


class Catalogue:
    def __init__(self, folder, port, real_items):
        self.folder, self.host, self.real_items = folder, f"http://127.0.0.1:{port}", real_items
        self.items, self.centre = [], None
        self.fail()

    def fail(self, **faults):
        (self.folder / "faults.json").write_text(json.dumps(faults))
        (self.folder / "requests.log").write_text("")

    @property
    def requests(self):
        return (self.folder / "requests.log").read_text().splitlines()

    def serve(self, pattern, values, **properties):
        """Keep the item's assets that are in `values`, and give them those values around the scene's centre."""
        for path in sorted(self.real_items.glob(pattern)):
            item, self.preset = json.loads(path.read_text()), path.parent.name
            self.centre = self.centre or np.reshape(item["bbox"], (2, 2)).mean(axis=0).tolist()
            spelled = {key: value for band, value in values.items() for key in KEYS.get(band, [band])}
            item["assets"] = {key: asset for key, asset in item["assets"].items() if key in spelled}
            for key, asset in item["assets"].items():
                name = f"{BUCKETS[self.preset]}/{item['id']}/{key}"
                self.generate(self.folder / name, item["properties"] | asset, spelled[key])
                asset["href"] = f"s3://{name}" if self.preset == "cdse" else f"{self.host}/{name}"
            item["properties"] |= properties
            self.items.append(item | {"links": []})
        (self.folder / "items.json").write_text(json.dumps(self.items))

    def generate(self, path, described, value):
        crs, transform = (
            described.get("proj:code") or f"EPSG:{described['proj:epsg']}",
            Affine(*described["proj:transform"][:6]),
        )
        x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(*self.centre)
        reach = 1 if crs == "EPSG:4326" else 3 * HALF_SIDE
        height, width = described["proj:shape"]
        window = from_bounds(x - reach, y - reach, x + reach, y + reach, transform).round_offsets().round_lengths()
        dtype = "float32" if isinstance(value, float) else "uint16"
        path.parent.mkdir(parents=True, exist_ok=True)
        profile = {"tiled": True, "sparse_ok": True, "compress": "deflate", "nodata": 0}
        with rasterio.open(path, "w", "GTiff", width, height, 1, crs, transform, dtype, **profile) as file:
            if (window := window.crop(height, width)).width and window.height:
                file.write(np.full((1, window.height, window.width), value, dtype), window=window)

    def scene(self, folder, modality="S2L2A", **more):
        lon, lat = self.centre
        across, down = HALF_SIDE / 111_000 / np.cos(np.radians(lat)), HALF_SIDE / 111_000
        area = [lon - min(across, 0.3), lat - down, lon + min(across, 0.3), lat + down]
        search = {"catalogue": self.preset, "url": self.host + stac_server.API, "area": area, "start": "2019-01-01"}
        search |= {"end": "2025-12-31", "modalities": {modality: self.items[0]["collection"]}, "timeout": 1, **more}
        folder.mkdir(exist_ok=True)
        (folder / "scene.yaml").write_text(json.dumps({"stac": search}))
        return folder


@pytest.fixture
def catalogue(real_data, tmp_path, monkeypatch):
    (folder := tmp_path / "served").mkdir()
    with subprocess.Popen(
        [sys.executable, stac_server.__file__, folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        port = int(server.stdout.readline())
        environment = {
            "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_S3_ENDPOINT": f"127.0.0.1:{port}",
            "AWS_HTTPS": "NO", "AWS_EC2_METADATA_DISABLED": "true", "CPL_AWS_AUTODETECT_EC2": "NO",
            "no_proxy": "127.0.0.1", "TERRAFLOW_CACHE": str(tmp_path / "cache"),
        }  # fmt: skip
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("terraflow.data.sources.assets.BACKOFF", 0)
        yield Catalogue(folder, port, real_data / "stac")
        server.kill()


def optical(offset=0, red=RED):
    return {"B04": red + offset, "B08": INFRARED + offset, "SCL": 4}


def values(folder, modality="S2L2A"):
    layer = read_all(folder)[modality]
    assert layer.valid.all()
    return [np.unique(band.round(2)).tolist() for band in layer.values.swapaxes(0, 1)]


@pytest.mark.parametrize("red", [RED, 1300], ids=["dark ground", "bright ground, where only metadata tells"])
@pytest.mark.parametrize("pattern", HAS_OFFSET)
def test_each_items_offset_is_removed_exactly_once(catalogue, tmp_path, pattern, red):
    catalogue.serve(pattern, optical(1000 * HAS_OFFSET[pattern], red))
    assert values(catalogue.scene(tmp_path / "scene")) == [[red], [INFRARED]]


def test_a_flag_that_is_wrongly_false_is_overruled_by_dark_pixels(catalogue, tmp_path):
    catalogue.serve("earth-search/*13TDE*", optical(), **{"earthsearch:boa_offset_applied": False})
    assert values(catalogue.scene(tmp_path / "scene")) == [[RED], [INFRARED]]


def test_every_page_is_read_and_the_reprocessed_item_wins(catalogue, tmp_path):
    catalogue.serve("earth-search/*32TMT*_0_*", optical(red=111))
    catalogue.serve("earth-search/*32TMT*_1_*", optical())
    assert values(catalogue.scene(tmp_path / "scene")) == [[RED], [INFRARED]]
    assert catalogue.requests.count("POST /api/stac/v1/search") == 2


def test_radar_slices_come_in_db_and_terrain_is_static(catalogue, tmp_path):
    catalogue.centre = [15.2, 30.72]
    catalogue.serve("planetary-computer/*rtc*", {"vv": 0.1, "vh": 0.01})
    assert values(catalogue.scene(tmp_path / "radar", "S1RTC"), "S1RTC") == [[-10], [-20]]
    catalogue.items, catalogue.centre = [], None
    catalogue.serve("planetary-computer/cop-dem*", {"data": 2800.0})
    assert values(catalogue.scene(tmp_path / "terrain", "DEM"), "DEM") == [[2800]]
    assert scene_at(tmp_path / "terrain").layers["DEM"].static


@pytest.mark.parametrize(
    "faults",
    [
        {"search": [503, 429, "stall"], "token": [500]},
        {"B04": [500, 503, 403]},
        {"B04": [None, None, "stall"]},
        {"B04": [None, "cut", None, None, "cut"]},
    ],
)
def test_failures_and_stalls_are_tried_again_and_the_cache_spares_a_second_download(catalogue, tmp_path, faults):
    catalogue.serve("planetary-computer/*T47XML*", optical(1000))
    catalogue.fail(**faults)
    assert values(catalogue.scene(tmp_path / "scene")) == [[RED], [INFRARED]]
    assert not any(json.loads((catalogue.folder / "faults.json").read_text()).values())
    catalogue.fail()
    assert values(tmp_path / "scene") == [[RED], [INFRARED]]
    assert all("/api/stac" in request for request in catalogue.requests)


@pytest.mark.parametrize(
    ("part", "fault", "message"), [("B04", 500, "B04 could not be read"), ("search", "stall", "could not be searched")]
)
def test_a_lasting_failure_is_one_message_without_the_token(catalogue, tmp_path, caplog, run, part, fault, message):
    caplog.set_level(logging.DEBUG)
    catalogue.serve("planetary-computer/*T47XML*", optical(1000))
    catalogue.fail(**{part: [fault] * 100})
    start = time.monotonic()
    status, out, err = run("inspect", catalogue.scene(tmp_path / "scene", retries=1))
    assert (status, message in err) == (2, True)
    assert time.monotonic() - start < 15
    assert "sig=" not in out + err + caplog.text


def test_a_model_trains_and_maps_from_a_catalogue_and_keeps_no_token(catalogue, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    catalogue.serve("planetary-computer/*T47XML*", optical(1000))
    grid = scene_at(scene := catalogue.scene(tmp_path / "scene")).grid
    assert max(grid.shape.yx) < 150
    write(
        scene / "labels.tif",
        (np.indices(grid.shape.yx)[0] % 2).astype("uint8"),
        crs=str(grid.crs),
        transform=grid.affine,
    )
    model = terraflow.train(scene, "labels.tif", tmp_path / "model", init="none", epochs=1, config={"batch_size": 2})
    (path,) = terraflow.predict(model, scene / "scene.yaml", tmp_path / "maps", config={"precision": "float32"})
    assert terraflow.evaluate(path, scene / "labels.tif")["pixels"] == grid.height * grid.width
    stored = [content for name in ("model", "maps", "cache") for content in snapshot(tmp_path / name).values()]
    assert not any(b"n0t4r3al" in content for content in [*stored, caplog.text.encode()])


def test_mistakes_name_their_fix(catalogue, tmp_path, monkeypatch):
    catalogue.serve("cdse/*", optical(1000))
    for more, message in [
        ({"start": "2024-01-01"}, "has no item"),
        ({"end": None}, "needs a period"),
        ({"area": [50, 20, 40, 30]}, "west, south, east, north"),
        ({"catalogue": "copernicus"}, "earth-search, planetary-computer, cdse"),
        ({"modalities": ["S1RTC"]}, "No collection"),
    ]:
        with pytest.raises(UserError, match=message):
            scene_at(catalogue.scene(tmp_path / "scene", **more))
    catalogue.items[0]["assets"]["B04_10m"]["href"] = Path(__file__).as_uri()
    catalogue.serve("nothing", {})
    with pytest.raises(UserError, match="not a map-projected raster on the web"):
        scene_at(catalogue.scene(tmp_path / "scene"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(UserError, match="your S3 keys"):
        scene_at(tmp_path / "scene")
