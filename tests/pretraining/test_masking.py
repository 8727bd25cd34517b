from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from terraflow.training.pretraining.masking import Masker, time_steps

STRATEGIES = ["tds", "future", "random", "consistent"]


def masker(strategy, inputs=6, targets=5, modalities=4, alpha=0.5, pixels_only=0.5):
    """The second modality is only an input, and the third has no pixels."""
    as_pixels, as_tokens = (True, True, False, True)[:modalities], (True, False, True, True)[:modalities]
    return Masker(strategy, inputs, targets, alpha, pixels_only, as_pixels, as_tokens)


def cases(strategy, count=400):
    """Cloudy series of 2 to 6 steps with missing images. The last modality is static."""
    random = np.random.default_rng(0)
    for _ in range(count):
        steps, patches = random.integers(2, 7), random.choice([1, 4, 16])
        valid = (random.random((4, steps + 1, patches)) < random.random()) & (random.random((4, steps + 1, 1)) < 0.7)
        valid[0, np.arange(steps), random.integers(patches, size=steps)] = True
        valid[:3, -1] = valid[3, :-1] = False
        own = masker(strategy, *random.integers(1, 20, size=2))
        yield own, valid, *own(valid, random)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_both_sides_hold_valid_tokens_within_their_budgets_and_share_none(strategy):
    for own, valid, inputs, targets in cases(strategy):
        dates = valid.shape[1] - 1
        assert 1 <= inputs.sum() <= dates * own.inputs_per_date
        assert 1 <= targets.sum() <= dates * own.targets_per_date
        assert not (inputs & targets).any()
        assert not ((inputs | targets) & ~valid).any()
        assert not np.any([targets[1], inputs[1, 1], inputs[0, 2]])


@pytest.mark.parametrize("strategy", ["tds", "future"])
def test_no_time_step_is_on_both_sides(strategy):
    earlier_targets = 0
    for _, _, inputs, targets in cases(strategy):
        seen, hidden = set(inputs[:, :, :-1].nonzero()[2]), set(targets[:, :-1].nonzero()[1])
        assert not seen & hidden
        earlier_targets += min(hidden, default=9) < max(seen, default=-1)
    assert (earlier_targets == 0) == (strategy == "future")


def test_consistent_masking_hides_a_patch_in_every_modality_and_random_masking_does_not():
    def leaks(strategy):
        return sum((inputs.any(axis=(0, 1)) & targets).sum() for _, _, inputs, targets in cases(strategy))

    assert leaks("consistent") == 0 < leaks("random")


def clear(steps, patches, modalities=4):
    valid = np.ones((4, steps + 1, patches), bool)
    valid[:3, -1] = valid[3, :-1] = False
    return valid[:modalities]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_budgets_are_met_exactly_where_there_is_enough(strategy):
    random = np.random.default_rng(0)
    for _ in range(100):
        inputs, targets = masker(strategy, 30, 20)(clear(4, 196), random)
        assert (inputs.sum(), targets.sum()) == (120, 80)


@pytest.mark.parametrize("steps", [3, 4, 7])
def test_the_number_of_input_steps_is_uniform_and_so_is_each_steps_chance(steps):
    random = np.random.default_rng(0)
    seen = np.array([masker("tds", 30)(clear(steps, 49), random)[0][:, :, :-1].any(axis=(0, 1, 3)) for _ in range(900)])
    counts = Counter(seen.sum(axis=1).tolist())
    assert set(counts) == set(range(1, steps))
    assert chisquare(list(counts.values())).pvalue > 0.01
    np.testing.assert_allclose(seen.mean(axis=0), 0.5, atol=0.06)


def test_a_static_layer_falls_on_either_side():
    random = np.random.default_rng(0)
    draws = (masker("tds", 30, 30)(clear(4, 196), random) for _ in range(100))
    sides = [(inputs[:, 3].any(), targets[3].any()) for inputs, targets in draws]
    assert (np.mean(sides, axis=0) > 0.2).all()


@pytest.mark.parametrize("alpha", [0.5, 3])
def test_shares_follow_the_dirichlet_distribution(alpha):
    random, own = np.random.default_rng(0), masker("tds", 200, 200, modalities=3, alpha=alpha)
    shares = [own(clear(2, 1000, 3), random)[1][0].sum() / 400 for _ in range(300)]
    assert kstest(shares, "beta", (alpha, alpha)).pvalue > 0.01


def test_half_of_the_samples_see_only_pixels():
    random = np.random.default_rng(0)
    only = [not masker("tds", 30, alpha=5)(clear(4, 196), random)[0][1].any() for _ in range(400)]
    assert np.mean(only) == pytest.approx(0.5, abs=0.07)


def test_other_modalities_join_the_nearest_step_with_their_nearest_image():
    days = [np.array([10, 100, 200]), np.array([95, 8, 14]), np.arange(0, 300, 7), np.array([], int)]
    images, steps = time_steps(days, [True, False, False, True], 4, np.random.default_rng(0))
    assert steps.tolist() == [10, 100, 200]
    assert images.tolist() == [[0, 1, 2], [1, 0, -1], [1, 14, 29], [-1, -1, -1]]
