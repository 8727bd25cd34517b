import numpy as np
import pytest

from terraflow.data import raster
from terraflow.data.labels.raster import from_file
from terraflow.settings import Settings
from terraflow.training import ground as ground_module
from terraflow.training import site
from terraflow.training.ground import Labelled, splits_of, survey_ground
from terraflow.training.windows import TrainingWindows, ValidationWindows
from tests.scenes import scene_at, write


def numbered(folder, labels):
    """Ground whose every image holds each pixel's own number."""
    numbers = np.arange(labels.size, dtype="float32").reshape(labels.shape)
    for name in ("a/2020-01-01.tif", "a/2020-02-01.tif", "b/2020-01-05.tif"):
        write(folder / name, numbers)
    scene, labels = scene_at(folder), from_file(write(folder / "labels.tif", labels, nodata=0))
    ground = survey_ground([Labelled(scene, labels, scene.grid)])
    return ground.split(*splits_of(ground, Settings(), 0))


def labelled_pixels(window):
    sample, targets = window
    return sample["a"].values[0, 0][~np.isnan(targets)].astype(int).tolist()


@pytest.fixture
def labels():
    return np.random.default_rng(0).integers(1, 4, (90, 110), "uint8")


def test_flips_are_shared_by_every_date_modality_and_the_labels(tmp_path, labels):
    windows, directions = TrainingWindows(numbered(tmp_path, labels), 32, 0), set()
    for index in range(60):
        sample, targets = window = windows[index]
        numbers = sample["b"].values[0, 0]
        assert (sample["a"].values == numbers).all()
        assert (labels.flat[labelled_pixels(window)] == targets[~np.isnan(targets)] + 1).all()
        directions.add((numbers[0, 1] - numbers[0, 0], numbers[1, 0] - numbers[0, 0]))
    assert len(directions) == 8


@pytest.mark.parametrize("side", [32, 96])
def test_validation_counts_each_held_out_pixel_once_and_training_never_sees_one(tmp_path, labels, side):
    ground = numbered(tmp_path, labels)
    validation, training = ValidationWindows(ground, side, 0, 10**6), TrainingWindows(ground, side, 0)
    held_out = [pixel for index in range(len(validation)) for pixel in labelled_pixels(validation[index])]
    trained = {pixel for index in range(600) for pixel in labelled_pixels(training[index])}
    assert sorted([*held_out, *trained]) == list(range(labels.size))


def test_sparse_labels_are_in_every_window_and_a_large_scene_is_read_by_window(tmp_path, monkeypatch):
    labels = np.zeros((600, 600), "uint8")
    labels.flat[np.random.default_rng(0).choice(labels.size, 30)] = [1, 2] * 15
    in_memory = TrainingWindows(numbered(tmp_path, labels), 32, 0)
    expected = [labelled_pixels(in_memory[index]) for index in range(20)]
    monkeypatch.setattr(ground_module, "MEMORY_FOR_TRAINING", 10**12)
    on_disk = TrainingWindows(numbered(tmp_path, labels), 32, 0)

    shapes, read = set(), raster.Raster.read
    monkeypatch.setattr(
        raster.Raster, "read", lambda self, grid, *a, **k: shapes.add(grid.shape.yx) or read(self, grid, *a, **k)
    )
    assert [labelled_pixels(on_disk[index]) for index in range(20)] == expected
    assert all(expected)
    assert shapes == {(32, 32)}


def test_a_large_scene_with_dense_labels_is_read_in_chunks(tmp_path, monkeypatch):
    labels = np.random.default_rng(0).integers(1, 4, (300, 330), "uint8")
    monkeypatch.setattr(ground_module, "MEMORY_FOR_TRAINING", 10**12)
    monkeypatch.setattr(site, "CHUNK_SIDES", (64,))
    ground, reads, read = numbered(tmp_path, labels), [], site.Site.read
    monkeypatch.setattr(site.Site, "read", lambda self, grid: reads.append(grid) or read(self, grid))
    training, validation, trained = TrainingWindows(ground, 32, 0), ValidationWindows(ground, 32, 0, 10**6), set()
    for index in range(2000):
        _, targets = window = training[index]
        assert (labels.flat[labelled_pixels(window)] == targets[~np.isnan(targets)] + 1).all()
        trained.update(labelled_pixels(window))
    assert len(reads) <= 2000 / 4
    held_out = [pixel for index in range(len(validation)) for pixel in labelled_pixels(validation[index])]
    assert not trained & set(held_out)
    assert len(held_out) == len(set(held_out))
    assert len(trained) + len(held_out) > 0.97 * labels.size
