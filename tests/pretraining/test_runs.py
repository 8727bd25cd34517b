import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_folder
from terraflow.training.pretraining import learner, store
from terraflow.training.pretraining.tokenizers import checksum
from tests.scenes import WEST, chequered


def weights(model):
    return checksum(load_folder(model).network)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(scene, quick, command, pretrained, tmp_path, capsys):
    arguments = [sys.executable, "-m", "terraflow", *command(quick(), tmp_path / "model")]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 1/"))
        process.kill()
    (scene / "S1GRD/2021-05-20.tif").touch()
    terraflow.pretrain(scene, tmp_path / "model", init="none", config=quick())
    progress = capsys.readouterr().err
    assert "epoch 1/" not in progress
    assert "epoch 3/3" in progress
    assert weights(tmp_path / "model") == weights(pretrained)
    assert (tmp_path / "model/report.html").read_text() == (pretrained / "report.html").read_text()


def test_the_epoch_with_the_lowest_validation_loss_is_kept(scene, quick, tmp_path, monkeypatch):
    def lowest_at_second_epoch(self, *_):
        self._validated.append((torch.full((2,), 1.0 + (self.current_epoch != 1)), [1, 1]))
        self.network.mask_token.data.fill_(self.current_epoch + 1)

    monkeypatch.setattr(learner.Pretraining, "validation_step", lowest_at_second_epoch)
    model = load_folder(terraflow.pretrain(scene, tmp_path / "model", init="none", config=quick()))
    assert (model.network.mask_token == 2).all()


def test_tokens_are_computed_once_even_if_that_is_interrupted(scene, quick, tmp_path, monkeypatch):
    tokenize, calls = store._tokenize, []

    def stop_at_the_second(shard, path, *others):
        calls.append(path)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return tokenize(shard, path, *others)

    monkeypatch.setattr(store, "_tokenize", stop_at_the_second)
    config = quick(token_store=None, tokens=50)
    with pytest.raises(KeyboardInterrupt):
        terraflow.pretrain(scene, tmp_path / "model", init="none", config=config)
    terraflow.pretrain(scene, tmp_path / "model", init="none", masking="random", seed=1, config=config)
    assert calls[1:] == [calls[1]] * 2
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"config.json", "model.safetensors", "report.html"}


def test_two_processes_read_disjoint_data_and_end_with_the_same_weights(scene, quick, command, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])
    config = quick(devices=2, tokens=480, device_batch_size=1)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    arguments = [sys.executable, *torchrun, "-m", "tests.pretraining.watched", *command(config, tmp_path / "torchrun")]
    subprocess.run(arguments, env=os.environ | {"NOTES": str(tmp_path)}, check=True)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["places"]) == len(second["places"]) == len({*first["places"], *second["places"]}) / 2 == 9
    assert first["weights"] == second["weights"] == weights(tmp_path / "torchrun")

    assert weights(terraflow.pretrain(scene, tmp_path / "own", init="none", config=config)) == first["weights"]


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(
    scene, quick, pretrained, tmp_path, monkeypatch
):
    loss, calls, out = learner.modality_loss, [], tmp_path / "model"

    def spoiled(*arguments):
        calls.append(None)
        return loss(*arguments) * (torch.nan if len(calls) == 25 else 1)

    monkeypatch.setattr(learner, "modality_loss", spoiled)
    with pytest.raises(UserError, match="no longer finite"):
        terraflow.pretrain(scene, out, init="none", config=quick())
    assert len(calls) == 25
    assert not (out / "config.json").exists()
    assert all(tensor.isfinite().all() for tensor in load_folder(out / "last-good").state_dict().values())
    assert weights(terraflow.pretrain(scene, out, init="none", config=quick())) == weights(pretrained)
    assert len(calls) == 35


def test_a_shard_that_breaks_during_the_run_is_left_out_and_named(quick, tmp_path, monkeypatch, capsys):
    scenes = [tmp_path / f"scene{number}" for number in range(6)]
    for number, scene in enumerate(scenes):
        chequered(scene, 32, 32, seed=number, west=WEST + 1000 * number)
    broken = scenes[1] / "S2L2A/2021-05-01.tif"
    monkeypatch.setattr(learner.Pretraining, "on_fit_start", lambda _: broken.write_bytes(b"cut"))
    out = terraflow.pretrain(scenes, tmp_path / "model", init="none", config=quick(tokens=100, tokenizer_steps=2))
    assert "Shards that could not be read: 1." in capsys.readouterr().err
    assert str(broken) in (out / "report.html").read_text()
