import json

import pytest

import terraflow
from tests.scenes import chequered


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    chequered(folder := tmp_path_factory.mktemp("unlabelled") / "scene", 128, 160)
    return folder


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Three epochs of ten small steps."""
    store = str(tmp_path_factory.mktemp("tokens"))
    settings = {"tokens": 1440, "batch_size": 4, "views": 2, "tokenizer_steps": 40, "token_store": store}
    return lambda **others: {"pretraining": settings | others}


@pytest.fixture(scope="session")
def pretrained(scene, quick, tmp_path_factory, _own_caches):
    return terraflow.pretrain(scene, tmp_path_factory.mktemp("pretrained"), init="none", config=quick())


@pytest.fixture
def command(scene, tmp_path):
    def arguments(config, out):
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return ["pretrain", scene, "--out", out, "--init", "none", "--config", tmp_path / "config.yaml"]

    return arguments
