import torch
from torch.testing import assert_close

from terraflow.nn.seasonal import KNOTS, SeasonalPath, smoothed
from terraflow.nn.series import Series


def series(values, days, valid=None):
    values = torch.tensor(values).view(1, -1, 1, 1, 1)
    return Series(values, torch.tensor([days]), torch.tensor(valid or [True] * len(days)).view(1, -1, 1, 1))


def test_a_knot_holds_the_values_near_its_day_of_any_year_and_else_the_mean():
    knots = smoothed(series([2.0, -1.0, torch.nan], [0, 183, 91], [True, True, False])).flatten()
    assert_close(knots[[0, KNOTS // 4, KNOTS // 2]], torch.tensor([2.0, 0.0, -1.0]), atol=0.03, rtol=0)
    assert_close(knots[1], knots[-1])
    assert_close(smoothed(series([2.0, -1.0], [7305, 7305 + 183])).flatten(), knots, atol=1e-3, rtol=0)


def test_an_absent_modality_equals_one_that_is_wholly_hidden():
    path, seen = SeasonalPath({"a": 1, "b": 1}, 1).eval(), {"a": series([1.0], [40])}
    assert_close(path(seen), path(seen | {"b": series([5.0], [40], [False])}))
