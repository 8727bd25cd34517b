import json
import shutil

import numpy as np
import pytest
import rasterio

import terraflow
from terraflow import UserError
from terraflow.data.raster_file import output_kind
from terraflow.mapping import compiled
from terraflow.mapping.engine import Engine
from tests.scenes import DATES, WEST, chequered, flat, read, snapshot, write


@pytest.fixture
def scene(tmp_path):
    chequered(tmp_path / "scene", 80, 112, seed=1)
    return tmp_path / "scene"


def probabilities(model, scene, out, **options):
    terraflow.predict(model, scene, out, probabilities=True, **options)
    return read(out.with_suffix(".probabilities.tif"))


def test_the_map_is_a_cog_of_the_users_codes_on_the_scenes_grid(model, scene, tmp_path):
    chances = probabilities(model, scene, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as ours, rasterio.open(scene / "labels.tif") as labels:
        assert (ours.crs, ours.transform, ours.shape) == (labels.crs, labels.transform, labels.shape)
        assert (ours.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], ours.nodata) == ("COG", 255)
        assert ours.colormap(1)[0] != ours.colormap(1)[7]
        assert (ours.read() == labels.read()).mean() > 0.9
        assert (ours.read(1) == 7 * chances.argmax(axis=0)).all()
    np.testing.assert_allclose(chances.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(read(tmp_path / "map.confidence.tif"), 100 * chances.max(axis=0), atol=0.501)


@pytest.mark.parametrize("cloudy", [False, True])
def test_the_fast_path_agrees_with_float32(model, scene, tmp_path, cloudy):
    write(scene / f"CLM/{DATES[0]}.tif", (cloudy * np.tri(80, 112)).astype("uint8"))
    fast = probabilities(model, scene, tmp_path / "fast.tif")
    exact = probabilities(model, scene, tmp_path / "exact.tif", config={"precision": "float32"})
    assert (fast.argmax(axis=0) == exact.argmax(axis=0)).mean() >= 0.995
    assert np.abs(fast - exact).max() < 0.05


def test_a_cpu_without_bfloat16_gets_the_float32_answer(model, scene, tmp_path, monkeypatch):
    monkeypatch.setattr("terraflow.mapping.engine.has_bfloat16", lambda device: False)
    exact = probabilities(model, scene, tmp_path / "exact.tif", config={"precision": "float32"})
    np.testing.assert_allclose(probabilities(model, scene, tmp_path / "fast.tif"), exact, atol=1e-4)


def test_the_engine_cache_is_disposable(model, scene, tmp_path, monkeypatch):
    monkeypatch.setenv("TERRAFLOW_CACHE", str(tmp_path / "cache"))
    first = probabilities(model, scene, tmp_path / "map.tif")
    with monkeypatch.context() as patch:
        patch.delattr(compiled.openvino, "convert_model")
        assert (probabilities(model, scene, tmp_path / "map.tif") == first).all()
    for file in (tmp_path / "cache").rglob("*.bin"):
        file.write_bytes(b"broken")
    assert (probabilities(model, scene, tmp_path / "map.tif") == first).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 45)])
def test_any_size_of_scene_is_mapped(model, tmp_path, shape):
    labels = chequered(tmp_path / "scene", *shape, seed=2)
    (path,) = terraflow.predict(model, tmp_path / "scene", tmp_path / "map.tif")
    assert read(path).shape == shape
    assert (read(path) == labels).mean() > 0.8


def test_nodata_is_exactly_where_nothing_was_observed(model, scene, tmp_path, capsys):
    shutil.rmtree(scene / "S1GRD")
    clouds = np.tri(80, 112, dtype="uint8"), np.tri(80, 112, dtype="uint8")[::-1]
    for day, cloud in zip(DATES, clouds, strict=True):
        write(scene / f"CLM/{day}.tif", cloud)
    chances = probabilities(model, scene, tmp_path / "map.tif")
    for gaps in (np.isnan(chances[0]), read(tmp_path / "map.tif") == 255, read(tmp_path / "map.confidence.tif") == 255):
        assert (gaps == clouds[0] & clouds[1]).all()
    assert "lacks S1GRD" in capsys.readouterr().err


def test_clouded_dates_dates_outside_the_period_and_our_own_maps_change_nothing(model, scene, tmp_path):
    before = probabilities(model, scene, scene / "S2L2A/2021-05-09.tif")
    write(scene / "S2L2A/2021-04-01.tif", np.full((2, 80, 112), 9000, "uint16"), bands=("B04", "B08"))
    write(scene / "CLM/2021-04-01.tif", np.ones((80, 112), "uint8"))
    (scene / "S2L2A/2022-01-01.tif").write_text("never opened")
    after = probabilities(model, scene, tmp_path / "map.tif", end="2021-12-31")
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_a_finer_scene_is_resampled_on_the_way_in_and_mapped_on_its_own_grid(model, scene, tmp_path):
    for path in scene.glob("S*/*.tif"):
        with rasterio.open(path) as file:
            doubled = file.read().repeat(2, axis=1).repeat(2, axis=2)
            write(tmp_path / "fine" / path.relative_to(scene), doubled, metres=5, bands=file.descriptions)
    coarse, fine = terraflow.predict(model, [scene, tmp_path / "fine"], tmp_path / "maps")[::-1]
    assert (coarse.name, fine.name, read(fine).shape) == ("scene.tif", "fine.tif", (160, 224))
    assert (read(fine)[::2, ::2] == read(coarse)).mean() > 0.999
    assert output_kind(fine) == "map"


@pytest.mark.parametrize(("codes", "dtype"), [([0, 255], "uint16"), ([-1, 3], "int16"), ([1, 3301010101], "int64")])
def test_nodata_is_a_value_that_no_class_uses(model, scene, tmp_path, codes, dtype):
    config = shutil.copytree(model, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"classes": codes}))
    with rasterio.open(*terraflow.predict(tmp_path / "model", scene, tmp_path / "map.tif")) as file:
        assert (file.dtypes[0], np.unique(file.read()).tolist()) == (dtype, codes)
        assert file.nodata not in codes


def test_a_failed_run_leaves_the_earlier_map_and_a_finished_one_replaces_all_of_it(model, scene, tmp_path, monkeypatch):
    probabilities(model, scene, tmp_path / "out/map.tif")
    before = snapshot(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "__call__", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            terraflow.predict(model, scene, tmp_path / "out/map.tif")
    assert {path: content for path, content in snapshot(tmp_path / "out").items() if str(path)[0] != "."} == before
    terraflow.predict(model, scene, tmp_path / "out/map.tif")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["map.confidence.tif", "map.tif"]


def test_destinations_that_would_lose_data_are_refused(model, scene, tmp_path):
    chequered(tmp_path / "other/scene", 16, 16, west=WEST + 9000)
    both = [scene, tmp_path / "other/scene"]
    with pytest.raises(UserError, match="Two scenes are named scene"):
        terraflow.predict(model, both, tmp_path / "maps")
    with pytest.raises(UserError, match="Give a folder"):
        terraflow.predict(model, both, tmp_path / "map.tif")
    with pytest.raises(UserError, match="did not write"):
        terraflow.predict(model, scene, scene / "labels.tif")


def test_a_scene_without_the_models_modalities_is_refused(model, tmp_path):
    write(tmp_path / "scene/drone/2020-01-01.tif", flat(1))
    with pytest.raises(UserError, match="has no S1GRD, S2L2A"):
        terraflow.predict(model, tmp_path / "scene", tmp_path / "map.tif")


@pytest.mark.parametrize("lost", [100, 1000])
def test_a_write_that_falls_short_leaves_the_earlier_map(model, scene, tmp_path, monkeypatch, lost):
    terraflow.predict(model, scene, tmp_path / "out/map.tif")
    before, copy = snapshot(tmp_path / "out"), rasterio.shutil.copy

    def short_copy(source, target, **options):
        copy(source, target, **options)
        target.write_bytes(target.read_bytes()[:-lost])

    monkeypatch.setattr(rasterio.shutil, "copy", short_copy)
    with pytest.raises(UserError, match="disk has room"):
        terraflow.predict(model, scene, tmp_path / "out/map.tif")
    assert {path: content for path, content in snapshot(tmp_path / "out").items() if str(path)[0] != "."} == before
