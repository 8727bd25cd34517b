import os
import sys
from pathlib import Path

import pytest
import torch

import terraflow
from terraflow import cli
from tests.scenes import chequered


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one process would wait for it at the end."""
    items.sort(key=lambda item: item.path.name != "test_demo.py")


@pytest.fixture(scope="session", autouse=True)
def _own_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERRAFLOW_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setattr("terraflow.assessment.baseline.TREES", 5)
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("TERRAFLOW_TEST_DATA")):
        pytest.skip("needs real data: set TERRAFLOW_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def model(tmp_path_factory, _own_caches):
    """A model that has learned `chequered` scenes. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained")
    chequered(folder / "scene", 160, 160)
    settings = {"window": 32, "batch_size": 8}
    return terraflow.train(folder / "scene", "labels.tif", folder / "model", init="none", epochs=3, config=settings)


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line; returns its exit status, stdout and stderr."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["terraflow", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return (stop.value.code, *capsys.readouterr())

    return call
