import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_model
from terraflow.training.finetuning import Finetuning
from terraflow.training.held_out import HeldOut
from tests.scenes import WEST, chequered, flat, read, snapshot, write

QUICK = {"batch_size": 2, "window": 32, "most_steps_per_epoch": 8}


@pytest.fixture
def scene(tmp_path):
    chequered(tmp_path / "scene")
    return tmp_path / "scene"


def train(scene, out, epochs=1, config=QUICK, **options):
    return terraflow.train(scene, "labels.tif", out, init="none", epochs=epochs, config=config, **options)


def weights(model):
    return json.loads((model / "config.json").read_text())["weights_sha256"]


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_resumes_to_the_same_model_and_spares_the_earlier_one(scene, model, tmp_path, capsys, kill):
    out = shutil.copytree(model, tmp_path / "model")
    (out / "notes.txt").write_text("mine")
    before = snapshot(out)
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK))
    options = ["--labels", "labels.tif", "--init", "none", "--epochs", "4", "--config", tmp_path / "quick.yaml"]
    command = [sys.executable, "-m", "terraflow", "train", scene, "--out", out, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        with pytest.raises(UserError, match="Another run"):
            train(scene, out, epochs=4)
        process.send_signal(kill)
        process.communicate()
    assert process.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM)
    assert before.items() <= snapshot(out).items()

    capsys.readouterr()
    train(scene, out, epochs=4)
    progress = capsys.readouterr().err
    assert "Resuming" in progress
    assert "epoch 1/4" not in progress
    assert snapshot(out).keys() == before.keys()
    assert weights(out) == weights(train(scene, tmp_path / "unbroken", epochs=4))


def test_a_run_with_other_data_does_not_resume(scene, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("terraflow.training.image.save_model", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(scene, tmp_path / "model")
    (scene / "labels.tif").touch()
    train(scene, tmp_path / "model")
    assert "starts anew" in capsys.readouterr().err


def test_the_seed_decides_the_model(scene, tmp_path):
    first, again, other = (weights(train(scene, tmp_path / str(n), seed=seed)) for n, seed in enumerate([1, 1, 2]))
    assert first == again != other


def test_training_stops_early_and_keeps_the_best_epoch(scene, tmp_path, monkeypatch, capsys):
    def best_at_second_epoch(self, batch, _):
        targets = batch[1]
        scores = torch.stack([0.5 - targets, targets - 0.5], 1) * (1 if self.current_epoch == 1 else -1)
        self._held_out.append(HeldOut.of([scores], targets, 1))
        self.averaged.module.pooling.missing.data.fill_(self.current_epoch + 1)

    monkeypatch.setattr(Finetuning, "validation_step", best_at_second_epoch)
    model = train(
        scene,
        tmp_path / "model",
        epochs=9,
        config=QUICK | {"patience": 2, "use_all_labels": False, "detail_path": False},
    )
    assert capsys.readouterr().err.count("/9: ") == 4
    assert (load_model(model).network.pooling.missing == 2).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"fusion": "late", "pooling": "mean", "token_share": 0.5},
        {"pooling": "mean", "folds": 2},
        {"pooling": "concat", "subsampling": "image", "token_share": 0.7, "precision": "float32"},
    ],
)
def test_scenes_of_other_lengths_and_modalities_train_together(tmp_path, settings):
    scenes = [tmp_path / name for name in "abc"]
    for number, scene in enumerate(scenes):
        labels = chequered(scene, 64, 64, seed=number, west=WEST + 1000 * number)
    shutil.rmtree(scenes[0] / "S1GRD")
    next((scenes[1] / "S2L2A").iterdir()).unlink()
    write(scenes[2] / "DEM.tif", flat(300, side=30), metres=30, west=WEST + 2000)
    model = train(scenes, tmp_path / "model", epochs=2, config={"window": 32, "batch_size": 4, **settings})
    maps = terraflow.predict(model, scenes, tmp_path / "maps")
    assert (read(maps[2]) == labels).mean() > 0.8


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones((96, 96), "uint8"), "only the class 1"),
        (np.full((96, 96), np.nan, "float32"), "no labelled pixel"),
        (np.eye(96, dtype="float32") / 2, "whole numbers"),
        (np.arange(96 * 96, dtype="uint16").reshape(96, 96), "the limit is 1,000"),
        (np.ones((3, 96, 96), "uint8"), "3 bands"),
    ],
)
def test_unusable_labels_are_refused(scene, tmp_path, labels, message):
    write(scene / "labels.tif", labels)
    with pytest.raises(UserError, match=message):
        train(scene, tmp_path / "model")


def test_another_programs_files_are_not_overwritten(scene, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UserError, match="not part of a terraflow model"):
        train(scene, tmp_path)
