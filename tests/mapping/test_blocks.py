from types import SimpleNamespace

import numpy as np
import pytest

from terraflow.mapping import blocks as blocks_module
from terraflow.mapping.blocks import Blocks
from tests.scenes import scene_at, write


class Echo:
    """An engine whose first class has the probability that the imagery holds, or else each window's mean of it."""

    tokens_per_batch = 20
    config = SimpleNamespace(pixel_size=10, window=32, outputs=2, bands={"x": ("1 of 1",)})

    def __init__(self, by_window=False):
        self.by_window, self.windows = by_window, 0

    def __call__(self, windows):
        self.windows += len(windows)
        first = np.nan_to_num(np.stack([window["x"].values[0] for window in windows]))
        if self.by_window:
            first[:] = first.mean(axis=(2, 3), keepdims=True)
        return np.concatenate([first, 1 - first], axis=1)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks_module, "LARGEST_BLOCK", 48)


def blocks_of(folder, values, engine):
    write(folder / "x/2020-01-01.tif", values.astype("float32"))
    return Blocks(engine, scene_at(folder))


def assembled(blocks):
    return np.block([[blocks[r, c][0] for c in range(blocks.columns.blocks)] for r in range(blocks.rows.blocks)])


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (31, 33), (48, 49), (97, 130)])
def test_every_pixel_gets_its_own_answer_and_gaps_stay_gaps(tmp_path, shape):
    random = np.random.default_rng(0)
    values = np.where(random.random(shape) < 0.1, np.nan, random.random(shape))
    np.testing.assert_allclose(assembled(blocks_of(tmp_path, values, Echo())), values, atol=1e-6)


def test_a_block_does_not_depend_on_which_came_before_and_windows_run_once_in_order(tmp_path):
    values, engine = np.random.default_rng(0).random((130, 104)), Echo(by_window=True)
    blocks = blocks_of(tmp_path, values, engine)
    in_order = {index: blocks[index] for index in blocks.indexes}
    assert engine.windows == 6 * 4
    for index in reversed(blocks.indexes):
        assert (blocks[index] == in_order[index]).all()
        assert (Blocks(engine, blocks.scene)[index] == in_order[index]).all()


def test_windows_fade_into_each_other(tmp_path):
    ramp = np.tile(np.arange(104) / 104, (32, 1))
    step_between_windows = 24 / 104
    blended = assembled(blocks_of(tmp_path, ramp, Echo(by_window=True)))
    assert np.abs(np.diff(blended)).max() == pytest.approx(step_between_windows / 8, rel=0.01)
