import pytest
import torch
from torch.testing import assert_close

from terraflow.nn.course import course, course_arguments
from terraflow.nn.detail import OWN, Reader
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.series import Series
from terraflow.nn.sizes import SIZES
from terraflow.nn.tokens import Selection, spread_over_dates


def slots_of(values, days, valid, slots):
    series = Series(
        torch.tensor(values).view(1, -1, 1, 1, 1), torch.tensor([days]), torch.tensor(valid).view(1, -1, 1, 1)
    )
    return [each.flatten().tolist() for each in course(*course_arguments({"a": series}, "a", 1, slots))]


def test_a_slot_holds_the_clear_values_nearest_to_its_day_of_any_year():
    means, _ = slots_of(
        [2.0, 0.0, -1.0], [7305, 7305 + 70, 7305 + 182], [True, False, True], (360.0, 70.0, 91.0, 200.0)
    )
    assert means == pytest.approx([2, 2, 0.5, -1], abs=0.05)


def test_without_a_season_the_latest_images_each_have_a_slot_and_the_earlier_share_one():
    assert slots_of([1.0, 3.0, 5.0, 0.0], [10, 20, 900, 0], [True, True, True, False], 2) == [[5, 2], [1, 1]]
    assert slots_of([5.0], [40], [True], 2) == [[5, 0], [1, 0]]


def test_contrast_is_each_value_standardised_by_its_windows_clear_pixels():
    reader, present = Reader(2, 1, 1), (torch.rand(1, 1, 1, 50) < 0.7).float()
    torch.nn.init.zeros_(reader.values)
    values = (3 + torch.randn(1, 1, 2, 50)) * present
    found = reader(values, present)[0, OWN:] @ torch.cat([values, present], dim=2)[0, 0]
    clear = values[0, 0][:, present.flatten() > 0]
    standardised = (values[0, 0] - clear.mean(1, keepdim=True)) / (clear.std(1, correction=0, keepdim=True) + 0.2)
    assert_close(found, reader.contrasts[:, 0] @ (standardised * present[0, 0]), atol=1e-4, rtol=0)


def series(dates):
    return Series(torch.randn(1, dates, 1, 32, 32), 30 * torch.arange(dates)[None], torch.ones(1, dates, 32, 32).bool())


def test_an_absent_modality_equals_one_that_is_wholly_hidden():
    network = Segmenter(SIZES["tiny"], {"a": 1, "b": 1}, 2, slots={"a": 2, "b": (5.0, 80.0)}).eval()
    seen, hidden = (
        {"a": series(2)},
        Series(torch.zeros(1, 1, 1, 32, 32), torch.tensor([[9]]), torch.zeros(1, 1, 32, 32).bool()),
    )
    assert_close(network(seen), network(seen | {"b": hidden}))


def test_a_quota_that_holds_every_token_changes_nothing():
    network, inputs = Segmenter(SIZES["tiny"], {"a": 1}, 2).eval(), {"a": series(3)}
    inputs["a"].valid[0, 1, :16] = False
    assert_close(network(inputs, Selection({"a": 4})), network(inputs))


def test_a_quota_spreads_over_each_patchs_clear_dates_and_neighbours_see_the_others():
    observed = torch.rand(2, 12, 196) < 0.6
    observed[:, :, 0], observed[:, 1:, 1] = False, False
    images, real = spread_over_dates(observed, 3, at_random=False)
    assert (real.sum(dim=1) == observed.sum(dim=1).clamp(max=3)).all()
    assert observed.gather(1, images)[real].all()
    assert (images.diff(dim=1) > 0)[real[:, 1:]].all()
    images, _ = spread_over_dates(torch.ones(1, 12, 8).bool(), 3, at_random=False)
    assert (images.diff(dim=1) == 4).all()
    assert images.unique().tolist() == list(range(12))
