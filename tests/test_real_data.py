import numpy as np

import terraflow
from tests.scenes import read, read_all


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
