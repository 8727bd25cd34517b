import json

import numpy as np
import pytest

import terraflow
from terraflow import UserError
from terraflow.models.exporting import onnxruntime
from tests.pixel import fields
from tests.scenes import chequered, read_all, write


def opened(model, path):
    session = onnxruntime.InferenceSession(terraflow.export(model, path))
    assert b"site-packages" not in path.read_bytes()
    return session, json.loads(session.get_modelmeta().custom_metadata_map["terraflow"])


def test_an_image_graph_fed_by_its_metadata_gives_the_map(model, tmp_path):
    chequered(scene := tmp_path / "scene", 32, 32, seed=3)
    for day in ("2021-05-11", "2021-07-02"):
        chequered(tmp_path / day, 32, 32, seed=4)
        (tmp_path / day / "S2L2A/2021-05-01.tif").rename(scene / f"S2L2A/{day}.tif")
    write(scene / "CLM/2021-05-11.tif", np.tri(32, dtype="uint8"))
    session, described = opened(model, tmp_path / "model.onnx")
    inputs = {}
    for name, layer in read_all(scene).items():
        mean, std = (np.array(described["modalities"][name][key], "float32")[:, None, None] for key in ("mean", "std"))
        inputs |= {
            f"{name}.values": (layer.values - mean) / std,
            f"{name}.days": layer.days,
            f"{name}.valid": layer.valid,
        }
    (found,) = session.run(None, {name: values[None] for name, values in inputs.items()})
    expected = terraflow.predict(model, scene, probabilities=True, config={"precision": "float32"}).probabilities
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


def test_a_pixel_graph_fed_by_its_metadata_gives_the_answers(tmp_path):
    model = terraflow.train(
        fields.table(years=(2020, 2021)), "label", tmp_path / "model", epochs=1, config=fields.QUICK
    )
    session, described = opened(model, tmp_path / "model.onnx")
    table, ndvi = fields.table(years=[2022], seed=1), described["modalities"]["NDVI"]
    values = table.pivot(index="id", columns="date", values="NDVI").to_numpy()[..., None]
    inputs = {
        "NDVI.values": ((values - ndvi["mean"]) / ndvi["std"]).astype("float32"),
        "NDVI.steps": np.tile(3 * np.array(fields.MONTHS) - 2 - described["season"]["start"], (60, 1)),
        "NDVI.valid": np.ones((60, 4), bool),
        "history.tokens": np.zeros((60, 1), "int64"),
        "history.confidence": np.zeros((60, 1), "float32"),
    }
    expected = terraflow.predict(model, table, probabilities=True).filter(like="probability")
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=5e-3)


def test_another_file_is_not_replaced(model, tmp_path):
    (tmp_path / "other.onnx").write_bytes(b"mine")
    with pytest.raises(UserError, match="did not write"):
        terraflow.export(model, tmp_path / "other.onnx")
