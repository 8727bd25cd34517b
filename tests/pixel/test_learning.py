from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox

from terraflow import UserError
from terraflow.data.labels.raster import from_file
from terraflow.data.season import Season, dekads, opening_of
from terraflow.models.deciding import Classes
from terraflow.models.pixel.answers import answers
from terraflow.settings import Settings, read_settings
from terraflow.training.pixel.calibrating import calibrate_classes
from terraflow.training.pixel.drawing import draw_pixels
from terraflow.training.pixel.folds import assign_folds
from terraflow.training.pixel.learner import Sampler
from terraflow.training.pixel.plan import make_plan
from tests.scenes import NORTH, WEST, write


def test_a_season_may_cross_new_year():
    winter = Season.from_day("09-01")
    assert winter.period(2021) == (date(2020, 9, 1), date(2021, 8, 31))
    days = dekads([date(2020, 8, 31), date(2020, 9, 10), date(2020, 9, 11), date(2021, 1, 31), date(2021, 9, 1)])
    assert winter.steps_of(days, 2021).tolist() == [-1, 0, 1, 14, -1]
    assert opening_of(dekads([date(2019, 12, 1), date(2021, 1, 5), date(2017, 11, 15)])).start == 31


def test_a_series_that_begins_early_is_not_moved_by_a_year():
    first, last = dekads([[date(2023, 2, 1)], [date(2023, 10, 1)]])
    assert Season(start=6, steps=24).best_years(first, last).tolist() == [2023]


def test_batches_are_balanced_and_weights_on_top_are_refused():
    targets = np.repeat([0, 1, 2], [990, 9, 1])
    drawn = Sampler(np.arange(1000), targets, 3, make_plan(1000, Settings(), None, 0)).draw(30_000)
    np.testing.assert_allclose(np.bincount(targets[drawn]), 10_000, rtol=0.05)
    with pytest.raises(UserError, match="make up for rare classes twice"):
        read_settings({"pixel": {"class_weights": "inverse_frequency"}})


def test_calibration_undoes_the_balance_so_that_a_rare_class_is_not_over_mapped():
    random = np.random.default_rng(0)
    targets = (random.random(40_000) < 0.05).astype(int)
    evidence = random.normal(2 * targets - 1, 1)
    # The log likelihoods are -evidence and evidence. One path has them three times too sure, and the other is noise.
    scores = np.stack([3 * np.stack([-evidence, evidence], axis=1), random.normal(size=(len(targets), 2))])
    calibration = calibrate_classes(scores, targets, np.array([0.95, 0.05]), linear_path=True)
    np.testing.assert_allclose(calibration.blend, [1 / 3, 0], atol=0.03)
    probabilities = answers(scores, calibration)
    assert probabilities[1].mean() == pytest.approx(0.05, abs=0.005)
    mapped = Classes((0, 1), {}, favour=calibration.favour).decide(probabilities)[0].mean()
    assert 0.025 < mapped < 0.051 < 0.15 < np.mean(evidence > 0)


def test_a_parcel_is_followed_across_blocks_and_rare_classes_keep_all_their_pixels(tmp_path):
    labels = np.zeros((40, 40), "uint8")
    labels[2:30, 2:38], labels[31:, :10], labels[31:, 12:], labels[0, 0] = 1, 1, 2, 3
    grid = GeoBox((40, 40), Affine(10, 0, WEST, 0, -10, NORTH), "EPSG:32633")
    draw = draw_pixels([grid], [{None: from_file(write(tmp_path / "a.tif", labels, nodata=0))}], [16], 300, False, 0)
    drawn = np.concatenate([block.labels[None] for block in draw.blocks])
    assert draw.totals == {1: 1098, 2: 252, 3: 1}
    np.testing.assert_allclose(np.bincount(drawn.astype(int)), [0, 150, 150, 1], atol=30)
    assert [len(set(draw.parcels[drawn == code])) for code in (1, 2, 3)] == [2, 1, 1]


@pytest.mark.parametrize("located", [False, True])
def test_no_place_or_parcel_is_on_both_sides(located):
    random = np.random.default_rng(0)
    places = np.tile(np.arange(600), 3)
    coordinates = random.random((600, 2))[places] if located else None
    folds = assign_folds(SimpleNamespace(places=places, parcels=places // 6, coordinates=coordinates), places % 4, 5, 0)
    assert all(len(set(folds[places // 6 == parcel])) == 1 for parcel in range(100))
    np.testing.assert_allclose(np.bincount(folds), 360, rtol=0.3)
