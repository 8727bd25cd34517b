import json

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

import terraflow
from terraflow import UserError
from tests.scenes import NORTH, WEST, chequered, read, snapshot

NAMES = {0: "=maïs", 7: "<b>wheat</b>"}


def box(top, left, height, width):
    return shapely.box(WEST + 10 * left, NORTH - 10 * (top + height), WEST + 10 * (left + width), NORTH - 10 * top)


def fields(truth):
    corners = [(top, left) for top in range(0, len(truth), 16) for left in range(0, len(truth), 16)]
    crops = [NAMES[truth[corner]] for corner in corners]
    return gpd.GeoDataFrame({"crop": crops}, geometry=[box(*corner, 16, 16) for corner in corners], crs=32633).to_crs(
        4326
    )


def test_text_classes_come_back_by_name_everywhere(tmp_path):
    truth = chequered(tmp_path / "scene", 128, 128)
    fields(truth).to_file(tmp_path / "scene/fields.gpkg")
    settings = {"window": 32, "batch_size": 16}
    model = terraflow.train(
        tmp_path / "scene", "fields.gpkg", tmp_path / "model", init="none", epochs=4, config=settings
    )
    assert "&lt;b&gt;wheat" in (model / "report.html").read_text()
    (path,) = terraflow.predict(model, tmp_path / "scene", tmp_path / "map.tif", parcels=fields(truth))
    with rasterio.open(path) as file:
        assert json.loads(file.tags()["TERRAFLOW_LEGEND"]) == {"1": NAMES[7], "2": NAMES[0]}
    assert np.mean((read(path) == 1) == (truth == 7)) > 0.95

    parcels = gpd.read_file(tmp_path / "map.parcels.gpkg")
    assert (parcels["prediction"] == parcels["crop"]).all()
    # Labels that lack a class must not be numbered anew.
    scores = terraflow.evaluate(path, parcels[parcels["crop"] == NAMES[0]], label_column="crop")
    assert scores["accuracy"] > 0.95
    assert scores["classes"][-1]["name"] == NAMES[0]
    with pytest.raises(UserError, match=r"has text classes and .*labels\.tif has numbers"):
        terraflow.evaluate(path, tmp_path / "scene/labels.tif")


def test_each_parcel_sums_up_its_own_pixels(model, tmp_path, run):
    chequered(tmp_path / "scene", 64, 64)
    shapes = [box(3, 5, 30, 20), box(10, 10, 40, 40), box(20.1, 20.1, 0.2, 0.2), box(500, 0, 5, 5), None]
    gpd.GeoDataFrame({"Confidence": list("abcde")}, geometry=shapes, crs=32633).to_file(tmp_path / "parcels.gpkg")
    arguments = ("predict", model, tmp_path / "scene", "--out", tmp_path / "out/map.tif")
    assert run(*arguments, "--parcels", tmp_path / "parcels.gpkg")[0] == 0
    parcels, classes = gpd.read_file(tmp_path / "out/map.parcels.gpkg"), read(tmp_path / "out/map.tif")
    confidence = read(tmp_path / "out/map.confidence.tif")
    assert parcels["Confidence_given"].tolist() == list("abc")
    for parcel, part in zip(
        parcels.itertuples(), (np.s_[3:33, 5:25], np.s_[10:50, 10:50], np.s_[20:21, 20:21]), strict=True
    ):
        winner = classes[part] == np.bincount(classes[part].ravel()).argmax()
        assert (parcel.prediction, parcel.pixels) == (classes[part][winner][0], winner.size)
        assert (parcel.share, parcel.confidence) == (round(100 * winner.mean()), round(confidence[part][winner].mean()))

    # A summary of the replaced map goes, and the user's own file stays.
    assert run(*arguments)[0] == 0
    assert not (tmp_path / "out/map.parcels.gpkg").exists()
    (tmp_path / "parcels.gpkg").rename(tmp_path / "out/map.parcels.gpkg")
    before = snapshot(tmp_path / "out")
    assert run(*arguments)[0] == 2
    assert snapshot(tmp_path / "out") == before
