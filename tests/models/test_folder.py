import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_model
from tests.scenes import chequered


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_a_bit(folder):
    content = bytearray((folder / "model.safetensors").read_bytes())
    content[-1000] ^= 1
    (folder / "model.safetensors").write_bytes(content)


def test_a_model_is_three_files_without_a_pickle_or_a_path(model):
    assert sorted(path.name for path in model.iterdir()) == ["config.json", "model.safetensors", "report.html"]
    config = json.loads((model / "config.json").read_text())
    assert (config["format_version"], config["classes"], round(config["pixel_size"])) == (3, [0, 7], 10)
    assert str(model.parent) not in (model / "config.json").read_text() + (model / "report.html").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "model.safetensors is damaged"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b""), "model.safetensors is damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "config.json").write_text('{"format_ver'), "config.json is damaged"),
        (lambda folder: (folder / "config.json").write_text("[]"), "config.json is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "is not a model"),
        (lambda folder: edit_config(folder, window=33), "config.json is damaged: window"),
        (lambda folder: edit_config(folder, classes=[1, 2, 3]), "describes another network"),
        (lambda folder: edit_config(folder, format_version=4, news=True), "Upgrade terraflow"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(model, tmp_path, damage, message):
    damage(shutil.copytree(model, tmp_path / "model"))
    with pytest.raises(UserError, match=message):
        load_model(tmp_path / "model")


def test_a_model_may_be_a_repository_on_the_hub_and_a_local_path_never_asks_there(model, tmp_path, monkeypatch):
    asked = []

    def download(repository, file, revision=None):
        asked.append((repository, file, revision))
        return model / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    chequered(tmp_path / "scene", 32, 32)
    assert terraflow.predict("someone/floods", "scene", config={"precision": "float32"})["map"].shape == (32, 32)
    for mistake in ("scene/missing", Path("other/missing"), "weights/tiny.pt"):
        with pytest.raises(UserError, match="is not a model"):
            terraflow.predict(mistake, "scene", "map.tif")
    assert asked == [("someone/floods", "config.json", None), ("someone/floods", "model.safetensors", model.name)]


def test_no_code_in_a_checkpoint_or_in_weights_is_run(model, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(
        {"encoder_norm.weight": Trap()}, trap := shutil.copytree(model, tmp_path / "model") / "model.safetensors"
    )
    edit_config(trap.parent, weights_sha256=hashlib.sha256(trap.read_bytes()).hexdigest())
    for source in (trap.parent, shutil.copy(trap, tmp_path / "trap.pt")):
        with pytest.raises(UserError, match=r"damaged|plain dictionary"):
            terraflow.Encoder.from_pretrained(source, ["S2L2A"])
    assert not (tmp_path / "ran").exists()
