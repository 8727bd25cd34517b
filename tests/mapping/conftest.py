import pytest

import terraflow
from terraflow.mapping import budget, windows
from tests.scenes import chequered, read


@pytest.fixture(scope="package", autouse=True)
def _small_tiles_and_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "LARGEST_TILE", 48)
        patch.setattr(budget, "BLOCK_PIXELS", 1)
        yield


@pytest.fixture(scope="package")
def scene(tmp_path_factory):
    """Six by five tiles."""
    chequered(
        folder := tmp_path_factory.mktemp("large") / "scene", 260, 230, seed=3, tiled=True, blockxsize=16, blockysize=16
    )
    return folder


@pytest.fixture(scope="package")
def mapped(model, scene):
    """Maps the scene, and returns the probabilities."""

    def call(out, data=scene, **options):
        (path,) = terraflow.predict(model, data, out, probabilities=True, **options)
        return read(path.with_suffix(".probabilities.tif"))

    return call


@pytest.fixture(scope="package")
def whole(mapped, tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("whole") / "map.tif")
