import pytest

import terraflow
from tests.pixel import fields


@pytest.fixture(scope="session")
def table_model(tmp_path_factory, _own_caches):
    out = tmp_path_factory.mktemp("table") / "model"
    return terraflow.train(fields.table(), "label", out, end="2021-12-31", epochs=6, config=fields.QUICK)


@pytest.fixture(scope="session")
def scene_model(tmp_path_factory, _own_caches):
    folder = tmp_path_factory.mktemp("yearly")
    return terraflow.train(
        fields.scene(folder / "scene"), "labels", folder / "model", model="pixel", epochs=6, config=fields.QUICK
    )
