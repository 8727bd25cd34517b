"""Models that users have stored must keep giving their maps. Weights are drawn from their names, to keep this small."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import terraflow
from tests.scenes import chequered, read, write
from tools.parity import noise

CASES = Path(__file__).parent / "cases"


def write_model(case, folder):
    tensors = {}
    for key, shape in case["tensors"].items():
        values = noise(key, shape or [1]).reshape(shape)
        tensors[key] = values * (2 / values[0].numel()) ** 0.5 if values.ndim > 1 else 0.1 * values
        if values.ndim == 1 and key.endswith(("weight", "running_var")):
            tensors[key] += 1
    tensors |= {key: torch.tensor(values).view_as(tensors[key]) for key, values in case.get("trained", {}).items()}
    weights = safetensors.torch.save(tensors)
    (folder / "model.safetensors").write_bytes(weights)
    checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    (folder / "config.json").write_text(json.dumps(case["config"] | checksum))


def stored_answers(case, folder):
    write_model(case, folder)
    for name in ("NDVI/2020-03-01.tif", "NDVI/2020-05-09.tif", "DEM.tif"):
        write(folder / "scene" / name, noise(name, (40, 40)).numpy())
    if case["config"].get("yearly"):
        write(folder / "scene/NDVI/2021-04-01.tif", noise("next year", (40, 40)).numpy())
    options = {"probabilities": True, "config": {"precision": "float32"}}
    if case["config"].get("model") == "pretrained":
        series = terraflow.Series(noise("series", (1, 2, 1, 32, 32)), torch.tensor([[0, 69]]))
        return terraflow.Encoder.from_pretrained(folder, ["NDVI"])({"NDVI": series})[-1][0].detach().diagonal()
    options |= {"event_date": "2020-06-01"} if case["config"].get("risk") else {}
    *_, last = terraflow.predict(folder, folder / "scene", folder / "map.tif", **options)
    if case["config"]["task"] != "classify":
        return read(last).diagonal()
    return read(last.with_suffix(".probabilities.tif"))[0].diagonal()


@pytest.mark.parametrize(
    "name",
    ["format-1", "format-2-pixel", "format-3-values", "format-3-risk", "format-3-history", "format-3-pretrained"],
)
def test_a_stored_model_gives_its_stored_map(tmp_path, name):
    case = json.loads((CASES / f"{name}.json").read_text())
    np.testing.assert_allclose(stored_answers(case, tmp_path), case["diagonal"], atol=2e-3 if "pixel" in name else 1e-4)


def test_a_model_that_format_1_trained_on_simulated_ground_gives_its_stored_map(tmp_path):
    """Its decoder's small tensors were trained, and are stored. Version 0.1.0 wrote its config and made the map."""
    write_model(case := json.loads((CASES / "format-1-trained.json").read_text()), tmp_path)
    labels = chequered(tmp_path / "scene", 56, 56, seed=9)
    (path,) = terraflow.predict(tmp_path, tmp_path / "scene", tmp_path / "map.tif", config={"precision": "float32"})
    assert ["".join(map(str, row)) for row in read(path)] == case["map"]
    assert (read(path) == labels).mean() > 0.9
