from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest

from terraflow.mapping.journal import Journal
from terraflow.mapping.products import Product
from terraflow.mapping.windows import WindowTiles
from tests.scenes import scene_at, write


class Echo:
    """An engine whose first class has the probability that the imagery holds, or else each window's mean of it."""

    tokens_per_batch = 20
    config = SimpleNamespace(pixel_size=10, window=32, outputs=2, quota=None, bands={"x": ("1 of 1",)})

    def __init__(self, by_window=False):
        self.by_window, self.windows = by_window, 0

    def answer_all(self, batches):
        return map(self, batches)

    def __call__(self, windows):
        self.windows += len(windows)
        first = np.nan_to_num(np.stack([window["x"].values[0] for window in windows]))
        if self.by_window:
            first[:] = first.mean(axis=(2, 3), keepdims=True)
        return np.concatenate([first, 1 - first], axis=1)


def tiles_of(folder, values, engine):
    write(folder / "x/2020-01-01.tif", values.astype("float32"))
    return WindowTiles(engine, scene_at(folder))


def assembled(tiles, order=None):
    with TemporaryDirectory() as folder:
        journal = Journal(Path(folder), tiles, [Product("map", "float32", np.nan, ("first",), lambda each: each[:1])])
        indexes = sorted(np.ndindex(tiles.shape), key=order)
        for index, sums in zip(indexes, tiles.block(indexes, 10**7), strict=True):
            journal.add(index, sums)
        whole = np.full(tiles.grid.shape.yx, np.nan, "float32")
        for top, left, ((values,),) in journal.pieces():
            whole[top : top + tiles.side, left : left + tiles.side] = values
    return whole


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (31, 33), (48, 49), (97, 130)])
def test_every_pixel_gets_its_own_answer_and_gaps_stay_gaps(tmp_path, shape):
    random = np.random.default_rng(0)
    values = np.where(random.random(shape) < 0.1, np.nan, random.random(shape))
    np.testing.assert_allclose(assembled(tiles_of(tmp_path, values, Echo())), values, atol=1e-6)


def test_the_order_of_tiles_changes_nothing_and_each_window_runs_once(tmp_path):
    values, engine = np.random.default_rng(0).random((130, 104)), Echo(by_window=True)
    by_rows = assembled(tiles := tiles_of(tmp_path, values, engine))
    assert engine.windows == 5 * 4
    assert (assembled(tiles, order=lambda index: index[::-1]) == by_rows).all()


def test_windows_fade_into_each_other(tmp_path):
    ramp = np.tile(np.arange(104) / 104, (32, 1))
    step_between_windows = 24 / 104
    blended = assembled(tiles_of(tmp_path, ramp, Echo(by_window=True)))
    assert np.abs(np.diff(blended)).max() == pytest.approx(step_between_windows / 8, rel=0.01)
