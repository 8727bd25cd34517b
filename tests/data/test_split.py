import numpy as np
import pytest

from terraflow import UserError
from terraflow.data.labels.index import index_labels
from terraflow.data.labels.raster import from_file
from terraflow.data.split import split_labels
from tests.scenes import WEST, write


def split_of(tmp_path, labels, wests, seed=0):
    rasters = [from_file(write(tmp_path / f"{n}.tif", labels, west=WEST + x, nodata=0)) for n, x in enumerate(wests)]
    indexes = [index_labels(raster, raster.grid) for raster in rasters]
    return indexes, split_labels([raster.grid for raster in rasters], indexes, 0.2, seed)


def speckled(side):
    return np.random.default_rng(0).integers(1, 3, (side, side), "uint8")


def test_many_scenes_are_held_out_whole_even_if_they_touch(tmp_path):
    _, split = split_of(tmp_path, speckled(32), range(0, 3200, 320))
    assert sorted(flags.mean() for flags in split.held_out) == [0] * 8 + [1] * 2


def test_one_scene_is_split_into_large_blocks(tmp_path):
    (index,), split = split_of(tmp_path, speckled(320), [0])
    blocks = index.rows // 4 * 5 + index.columns // 4
    assert split.method == "5 of 25 blocks of 64 pixels"
    assert not set(blocks[split.held_out[0]]) & set(blocks[~split.held_out[0]])


def test_ground_that_several_scenes_share_is_on_one_side(tmp_path):
    indexes, split = split_of(tmp_path, speckled(96), range(0, 960, 160))
    sides = {True: set(), False: set()}
    for shift, (index, flags) in enumerate(zip(indexes, split.held_out, strict=True)):
        for row, column, flag in zip(index.rows, index.columns, flags, strict=True):
            sides[flag].add((row, column + shift))
    assert sides[True]
    assert not sides[True] & sides[False]


@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_stay_in_training(tmp_path, seed):
    labels = speckled(80)
    labels[::16, 0], labels[0, 20::32] = range(3, 8), 9
    (index,), split = split_of(tmp_path, labels, [0], seed)
    assert set(index.codes[~split.held_out[0]]) == set(index.codes)


def test_labels_in_one_spot_cannot_be_split(tmp_path):
    with pytest.raises(UserError, match="too few"):
        split_of(tmp_path, speckled(10), [0])
