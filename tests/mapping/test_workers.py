import os
import signal
import socket

import distributed
import numpy as np
import pytest

import terraflow
from terraflow import UserError
from terraflow.mapping import workers
from terraflow.mapping.journal import Journal
from terraflow.mapping.pixel import tiles
from tests.scenes import read


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as own:
        yield own


def test_two_processes_give_the_same_map(mapped, whole, tmp_path):
    assert np.array_equal(mapped(tmp_path / "map.tif", config={"gpus": 2}), whole)


def test_the_pixel_model_gives_the_same_map_on_a_cluster(cluster, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "LARGEST_TILE", 128)
    config = {"pixel": {"folds": 2, "most_samples": 500}}
    model = terraflow.train(scene, "labels.tif", tmp_path / "model", model="pixel", epochs=1, config=config)
    for name, scheduler in (("here", None), ("there", cluster.scheduler_address)):
        terraflow.predict(model, scene, tmp_path / f"{name}.tif", probabilities=True, scheduler=scheduler)
    assert np.array_equal(read(tmp_path / "here.probabilities.tif"), read(tmp_path / "there.probabilities.tif"))


def test_a_cluster_that_loses_a_worker_gives_the_same_map(cluster, mapped, whole, tmp_path, monkeypatch):
    add, killed = Journal.add, []

    def kill_a_busy_worker(self, index, sums):
        busy = [worker.name for worker in cluster.scheduler.workers.values() if worker.processing]
        if busy and not killed:
            killed.append(cluster.workers[busy[0]].pid)
            os.kill(killed[0], signal.SIGKILL)
        add(self, index, sums)

    monkeypatch.setattr(Journal, "add", kill_a_busy_worker)
    assert np.array_equal(mapped(tmp_path / "map.tif", scheduler=cluster.scheduler_address), whole)
    assert killed


def test_a_scheduler_that_does_not_answer_is_named(mapped, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="No Dask scheduler answers"):
            mapped(tmp_path / "map.tif", scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
