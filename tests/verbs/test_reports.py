import base64
import io
import json
import re

import numpy as np
import pytest
import rasterio
from PIL import Image

import terraflow
from terraflow import UserError
from terraflow.assessment.baseline import Baseline
from tests.pixel import fields
from tests.scenes import chequered, read, write

HOSTILE = "<script>alert(1)</script>"
EXACT = {"precision": "float32"}


def pictures(page):
    found = re.findall(r'alt="([^"]*)" src="data:image/png;base64,([^"]*)"', page)
    return {caption: np.array(Image.open(io.BytesIO(base64.b64decode(content)))) for caption, content in found}


def test_a_training_report_has_every_part_and_needs_no_other_file(model):
    page = (model / "report.html").read_text()
    assert {"labels", "map", "errors", "Where the training and the held-out labels lie"} < pictures(page).keys()
    for part in ("random forest", "validation mIoU", "mapped as 7", "claimed probability", "S2L2A, 2021-06-10"):
        assert part in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_class_names_stay_text_and_a_table_is_drawn_at_its_coordinates(tmp_path):
    table = fields.table(years=[2020]).replace("soy", HOSTILE)
    table = table.assign(lon=table["id"] % 10, lat=table["id"] // 10)
    model = terraflow.train(table, "label", tmp_path / "model", epochs=1, config=fields.QUICK)
    terraflow.evaluate(terraflow.predict(model, table, tmp_path / "answers.csv")[0], table)
    for page in ((model / "report.html").read_text(), (tmp_path / "answers.report.html").read_text()):
        assert ("<script" in page, "&lt;script&gt;" in page, "claimed probability" in page) == (False, True, True)
    assert "errors" in pictures((model / "report.html").read_text())


def test_an_evaluation_shows_the_errors_where_they_are_and_the_scene_that_the_labels_lie_in(model, tmp_path):
    labels = chequered(tmp_path / "scene", 64, 64, seed=5)
    labels[:9, :20] = 7 - labels[:9, :20]
    write(tmp_path / "scene/labels.tif", labels)
    (path,) = terraflow.predict(model, tmp_path / "scene", tmp_path / "maps", config=EXACT)
    scores = terraflow.evaluate(tmp_path / "maps", tmp_path / "scene/labels.tif")
    shown = pictures((tmp_path / "maps/report.html").read_text())
    assert list(shown) == ["S2L2A, 2021-06-10", "labels", "scene.tif", "errors"]
    assert ((shown["errors"][..., 1] < 100) == (read(path) != labels)).all()
    claimed = sum(each["pixels"] * each["claimed"] for each in scores["reliability"]) / labels.size
    assert claimed == pytest.approx(read(path.with_suffix(".confidence.tif")).mean() / 100)
    assert repr(scores).startswith("mIoU 0.")
    assert json.loads(json.dumps(scores))["miou"] == scores["miou"]


def test_an_evaluation_never_replaces_another_page(tmp_path, capsys):
    path = write(tmp_path / "map.tif", np.eye(4, dtype="uint8"))
    (tmp_path / "map.report.html").write_text("mine")
    terraflow.evaluate(path, path)
    assert "No report" in capsys.readouterr().err
    with pytest.raises(UserError, match="did not write"):
        terraflow.evaluate(path, path, report=tmp_path / "map.report.html")
    assert (tmp_path / "map.report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("key", "ours", "start"),
    [("miou", 0.6, "This model beat"), ("rmse", 0.6, "A random forest beat"), ("brier", 0.5001, "This model and")],
)
def test_the_verdict_names_the_winner(key, ours, start):
    assert Baseline({key: ours, "pixels": 9}, {key: 0.5}).verdict.startswith(start)


def test_a_map_in_memory_is_the_file_with_its_crs(model, tmp_path):
    chequered(scene := tmp_path / "scene", 40, 50)
    (path,) = terraflow.predict(model, scene, tmp_path / "map.tif", config=EXACT)
    found = terraflow.predict(model, scene, probabilities=True, config=EXACT)
    with rasterio.open(path) as file:
        assert (found["map"].odc.geobox.affine, found.odc.crs.epsg) == (file.transform, 32633)
        assert (found["map"] == file.read(1)).all()
    assert found.probabilities["class"].values.tolist() == ["0", "7"]
    assert terraflow.evaluate(found, scene / "labels.tif") == terraflow.evaluate(path, scene / "labels.tif")
