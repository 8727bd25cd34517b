"""Models that users have stored must keep giving their maps. Weights are drawn from their names, to keep this small."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import terraflow
from tests.scenes import read, write
from tools.parity import noise

CASES = Path(__file__).parent / "cases"


def stored_probabilities(case, folder):
    tensors = {}
    for key, shape in case["tensors"].items():
        values = noise(key, shape or [1]).reshape(shape)
        tensors[key] = values * (2 / values[0].numel()) ** 0.5 if values.ndim > 1 else 0.1 * values
        if values.ndim == 1 and key.endswith(("weight", "running_var")):
            tensors[key] += 1
    weights = safetensors.torch.save(tensors)
    (folder / "model.safetensors").write_bytes(weights)
    checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    (folder / "config.json").write_text(json.dumps(case["config"] | checksum))
    for name in ("NDVI/2020-03-01.tif", "NDVI/2020-05-09.tif", "DEM.tif"):
        write(folder / "scene" / name, noise(name, (40, 40)).numpy())
    if case["config"].get("yearly"):
        write(folder / "scene/NDVI/2021-04-01.tif", noise("next year", (40, 40)).numpy())
    options = {"probabilities": True, "config": {"precision": "float32"}}
    *_, last = terraflow.predict(folder, folder / "scene", folder / "map.tif", **options)
    return read(last.with_suffix(".probabilities.tif"))[0].diagonal()


@pytest.mark.parametrize("name", ["format-1", "format-2-pixel"])
def test_a_stored_model_gives_its_stored_map(tmp_path, name):
    case = json.loads((CASES / f"{name}.json").read_text())
    np.testing.assert_allclose(
        stored_probabilities(case, tmp_path), case["diagonal"], atol=1e-4 if name == "format-1" else 2e-3
    )
