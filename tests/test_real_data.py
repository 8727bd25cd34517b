import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import terraflow
from terraflow.data.labels.opening import LabelReader
from terraflow.data.offset import evidence, judge
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.settings import Settings
from tests.scenes import read, read_all, scene_at


def test_slovenia_is_read_as_published(real_data):
    sample = read_all(real_data / "slovenia/scene")
    assert {name: layer.values.shape[:2] for name, layer in sample.items()} == {
        "DEM": (1, 1),
        "NDVI": (67, 1),
        "S2L1C": (5, 13),
    }
    stored = read(real_data / "slovenia/scene/S2L1C/S2L1C_20150711T100008.tif")
    np.testing.assert_allclose(sample["S2L1C"].values[0], 10_000 * stored, rtol=1e-6)


def test_slovenia_trains_and_maps_without_a_config_file(real_data, tmp_path):
    folder = real_data / "slovenia"
    model = terraflow.train(folder / "scene", folder / "labels-train.tif", tmp_path / "model", init="none", epochs=6)
    terraflow.predict(model, folder / "scene", tmp_path / "map.tif")
    scores = terraflow.evaluate(tmp_path / "map.tif", folder / "labels-test.tif")
    all_forest = max(entry["pixels"] for entry in scores["classes"]) / scores["pixels"]
    assert (scores["pixels"], scores["unmapped_pixels"]) == (4800, 0)
    assert scores["accuracy"] > all_forest


def test_every_flood_and_yield_scene_opens(real_data):
    floods = terraflow.inspect((real_data / "floods/test").iterdir())["scenes"]
    fields = terraflow.inspect((real_data / "yield/train").iterdir())["scenes"]
    assert [list(scene["modalities"]) for scene in floods] == [["optical", "radar"]] * 48
    assert [list(scene["modalities"]) for scene in fields] == [["S2L2A"]] * 23


def test_the_safe_products_offset_is_removed_exactly_once(real_data, tmp_path):
    (product,) = (real_data / "safe").iterdir()
    zipped = Path(shutil.make_archive(str(tmp_path / product.stem), "zip", product.parent, product.name))
    stored = read(next(product.rglob("*B04_60m.jp2")))[900:1200, 300:600].astype(int)
    for data in (product.parent, product, zipped):
        scene = scene_at(data)
        layer = scene.read(scene.grid[900:1200, 300:600], {"S2L2A": ("B04",)})["S2L2A"]
        assert 0.01 < layer.valid.mean() < 0.99
        assert (layer.values[0, 0] == stored - 1000)[layer.valid[0]].all()


def test_sinop_opens_as_published(real_data):
    cube = read_all(real_data / "sinop/cube_2000_2017")["NDVI"]
    stored = read(real_data / "sinop/cube_2000_2017/sinop-crop-ndvi.tif")
    np.testing.assert_array_equal(cube.values[:, 0], np.where(stored == -3000, np.nan, stored))
    assert cube.days[:2].tolist() == [48, 64]
    for layer in read_all(real_data / "sinop/cube_2013_2014").values():
        assert (len(layer.days), np.nanmax(layer.values) <= 10_000) == (23, True)
    assert terraflow.evaluate(real_data / "sinop/maps/sinop2001.tif", real_data / "sinop/maps/sinop2002.tif")["pixels"]
    (points,) = LabelReader(None, Settings()).open(real_data / "sinop/cube_2013_2014/samples_sinop_crop.csv")
    assert np.isfinite(points.read(scene_at(real_data / "sinop/cube_2013_2014").grid)).sum() == 18


def test_flanders_opens_as_published(real_data):
    folder = real_data / "flanders/424A"
    sample = read_all(folder)
    assert [layer.values.shape for layer in sample.values()] == [(487, 8, 64, 64), (159, 2, 64, 64), (118, 10, 64, 64)]
    with xr.open_dataset(next(folder.glob("S2_L2A_10m*"))) as cube, xr.open_dataset(folder / "labels.nc") as truth:
        red, crops = (each.sortby("y", ascending=False).to_numpy() for each in (cube["B04"], truth["CT"]))
    optical = sample["S2L2A"]
    np.testing.assert_allclose(optical.values[:, 2][optical.valid], 10_000 * red[optical.valid], rtol=1e-6)
    assert -15 < np.nanmedian(sample["S1GRD"].values[:, 0]) < -5
    assert sample["AgERA5_DAILY"].valid.all()
    (labels,) = LabelReader("CT", Settings()).open(folder / "labels.nc")
    np.testing.assert_array_equal(labels.read(scene_at(folder).grid), crops)


def test_terramesh_is_five_scenes_and_one_holds_an_undeclared_offset(real_data):
    scenes = open_scenes([real_data / "terramesh"], Selection())
    assert [list(scene.layers) for scene in scenes] == [["DEM", "S1RTC", "S2L2A"]] * 5
    assert [scene.name for scene in scenes if scene.layers["S2L2A"].remarks] == ["433D_629L_3_1"]
    labels = LabelReader(None, Settings()).for_scenes("LULC", scenes)
    assert [each[None].path.stem for each in labels] == [scene.name for scene in scenes]


def test_the_french_table_as_published_equals_the_prepared_one(real_data):
    config = {
        "table": {"columns": {"S1-SIGMA0-*": "S1GRD.*"}},
        "data": {"S1GRD": {"backscatter": "amplitude", "scale": 10 ** (-83 / 20)}},
    }
    (published,) = terraflow.inspect(real_data / "france/as-published.geoparquet", config=config)["tables"]
    (prepared,) = terraflow.inspect(pd.concat(map(pd.read_parquet, (real_data / "france").glob("t*.parquet"))))[
        "tables"
    ]
    assert (published["samples"], published["doubts"]) == (500, [])
    for name in ("S2L2A", "S1GRD"):
        ours, theirs = published["modalities"][name], prepared["modalities"][name]
        assert (ours["dates"], ours["clear"]) == (theirs["dates"], theirs["clear"])
        assert ours["medians"] == pytest.approx(theirs["medians"], rel=1e-4)


def test_slovenias_polygons_give_its_label_rasters(real_data):
    folder, settings = real_data / "slovenia", Settings(labels={"unlabelled": [0]})
    (parcels,) = LabelReader("LULC_ID", settings).open(folder / "parcels.gpkg")
    codes = np.nan_to_num(parcels.read(scene_at(folder / "scene").grid))
    assert (codes[:50] == read(folder / "labels-train.tif")[:50]).all()
    assert (codes[53:] == read(folder / "labels-test.tif")[53:]).all()


def test_no_real_series_is_taken_to_hold_an_offset_and_none_passes_with_one(real_data):
    for scene in open_scenes(
        [*(real_data / "yield/train").iterdir(), *(real_data / "flanders").glob("*/")], Selection()
    ):
        layer = scene.layers["S2L2A"]
        assert layer.remarks == []
        shown = [(day, False, evidence(look, 1000)) for day, look in zip(layer.dates, layer.looks, strict=True)]
        assert False not in judge(shown, settled=False)


def test_flanders_trains_and_maps_with_the_pixel_model(real_data, tmp_path):
    scenes, quick = sorted((real_data / "flanders").glob("*/")), {"pixel": {"folds": 2, "most_samples": 1500}}
    model = terraflow.train(
        scenes, "labels.nc", tmp_path / "model", label_column="CT", model="pixel", epochs=3, config=quick
    )
    terraflow.predict(model, scenes, tmp_path / "maps")
    scores = terraflow.evaluate(tmp_path / "maps", [scene / "labels.nc" for scene in scenes], label_column="CT")
    # These are the training labels: too few fields to hold some out.
    assert scores["accuracy"] > 1.5 * max(entry["pixels"] for entry in scores["classes"]) / scores["pixels"]


def test_sinop_is_mapped_year_after_year(real_data, tmp_path):
    cube, period = real_data / "sinop/cube_2000_2017", {"start": "2000-09-01", "end": "2016-08-31"}
    config = {"season_start": "09-01", "pixel": {"folds": 2, "most_samples": 1500}}
    model = terraflow.train(cube, real_data / "sinop/maps", tmp_path / "model", model="pixel", epochs=1, config=config)
    paths = terraflow.predict(model, cube, tmp_path / "map.tif", **period)
    assert [path.name for path in paths] == [f"map.{year}.tif" for year in range(2001, 2017)]
    scores = terraflow.evaluate(tmp_path / "map.tif", real_data / "sinop/maps")
    assert scores["accuracy"] > max(entry["pixels"] for entry in scores["classes"]) / scores["pixels"]
