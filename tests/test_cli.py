import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.scenes import DATES, WEST, chequered, read, snapshot, write

IMAGE = f"scene/S2L2A/{DATES[0]}.tif"
TRAIN = ["train", "scene", "--labels", "labels.tif", "--init", "none", "--out", "model"]
PREDICT = ["predict", "model", "scene", "--out", "map.tif"]


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def move_labels(folder):
    write(folder / "scene/labels.tif", np.eye(64, dtype="uint8"), west=WEST + 50_000)


def drop_a_band(folder):
    write(folder / IMAGE, read(folder / IMAGE)[:1], bands=("B04",))


@pytest.fixture
def folder(tmp_path, model, monkeypatch):
    chequered(tmp_path / "scene", 64, 64)
    shutil.copytree(model, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("mistake", "command", "words"),
    [
        (move_labels, TRAIN, ["labels.tif", "does not overlap", "CRS"]),
        (drop_a_band, TRAIN, [IMAGE, "lacks B08", "scene.yaml"]),
        (drop_a_band, PREDICT, [IMAGE, "lacks B08", "scene.yaml"]),
        (lambda folder: halve(folder / IMAGE), TRAIN, [IMAGE, "truncated", "again"]),
        (lambda folder: halve(folder / IMAGE), PREDICT, [IMAGE, "truncated", "again"]),
        (lambda folder: halve(folder / "model/model.safetensors"), PREDICT, ["model.safetensors is damaged", "again"]),
        (lambda folder: (folder / "scene/labels.tif").unlink(), TRAIN, ["no labels.tif in scene"]),
        (lambda folder: (folder / "c.yaml").write_text("windw: 64"), [*TRAIN, "--config", "c.yaml"], ["windw"]),
        (lambda folder: None, [*TRAIN, "--model", "huge"], ["'tiny', 'small', 'base', 'large' or 'pixel'"]),
        (lambda folder: None, [*PREDICT, "--start", "1/2/2021"], ["--start", "YYYY-MM-DD"]),
        (lambda folder: None, [*PREDICT, "--start", "2030-01-01"], ["outside the period"]),
    ],
)
def test_a_mistake_gets_one_message_and_damages_nothing(folder, run, mistake, command, words):
    assert run(*PREDICT)[:2] == (0, "map.tif\n")
    mistake(folder)
    before = snapshot(folder)
    status, out, error = run(*command)
    assert (status, out, error.count("Error:")) == (2, "", 1)
    assert all(word in error for word in words), error
    assert snapshot(folder) == before


def test_inspect_prints_text_or_json(folder, run):
    (found,) = json.loads(run("inspect", "scene", "--json")[1])["scenes"]
    assert found["modalities"]["S2L2A"]["dates"] == list(DATES)
    assert found["grid"]["crs"] == "EPSG:32633"
    assert "left out labels.tif: labels are never an input" in run("inspect", "scene")[1]


def test_evaluate_takes_many_labels_after_one_option(folder, run):
    chequered(folder / "other", 32, 32, west=WEST + 5000)
    run("predict", "model", "scene", "other", "--out", "maps")
    _, out, _ = run("evaluate", "maps", "--labels", "scene/labels.tif", "other/labels.tif", "--json")
    assert json.loads(out)["pixels"] == 64**2 + 32**2


def test_the_light_verbs_do_not_import_torch():
    code = (
        "import sys, terraflow, terraflow.cli; terraflow.inspect, terraflow.evaluate; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
