import pytest
import torch
from torch.testing import assert_close

from terraflow import Series
from terraflow.nn.pooling import Pooling
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import SIZES
from terraflow.nn.tokens import Selection, subsample


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def tokens_of(days, valid=None, side=32):
    backbone = Segmenter(SIZES["tiny"], {"a": 1}, 2).backbone
    return backbone.tokenize({"a": Series(torch.randn(1, len(days), 1, side, side), torch.tensor([days]), valid)})


@pytest.mark.parametrize(
    ("size", "expected"), [("tiny", 5_923_968), ("small", 22_464_768), ("base", 87_313_920), ("large", 305_137_664)]
)
def test_the_encoder_is_as_large_as_terraminds(size, expected):
    with torch.device("meta"):
        assert count(Segmenter(SIZES[size], {"S2L2A": 12}, 2).backbone) == expected


@pytest.mark.parametrize(
    ("size", "latest", "expected"),
    [("tiny", None, 8_285_682), ("base", None, 102_839_362), ("tiny", {"S2L2A": 2}, 9_806_754)],
)
def test_the_network_is_terratorchs_plus_the_missing_tokens(size, latest, expected):
    with torch.device("meta"):
        network = Segmenter(SIZES[size], {"S2L2A": 12}, 2, latest=latest)
    assert count(network) == expected + 4 * SIZES[size].width


def test_the_tapped_blocks_are_the_papers():
    assert (SIZES["base"].taps, SIZES["large"].taps) == ((2, 5, 8, 11), (5, 11, 17, 23))


def test_the_mean_skips_invalid_tokens_and_fills_patches_without_any():
    valid = torch.ones(1, 2, 32, 32, dtype=torch.bool)
    valid[0, 0, :16] = valid[0, 1, :16, :16] = False
    pooling, layer = Pooling(192, 1, None), torch.randn(1, 2, 4, 192)
    torch.nn.init.normal_(pooling.missing)
    pooled = pooling([layer], tokens_of([0, 9], valid))[0][0]
    assert_close(pooled[:3], torch.stack([pooling.missing[0], layer[0, 1, 1], layer[0, :, 2].mean(dim=0)]))


def test_concatenation_takes_the_latest_observed_dates_in_order():
    pooling, layer = Pooling(192, 1, {"a": 2, "absent": 1}), torch.randn(1, 4, 4, 192)
    torch.nn.init.normal_(pooling.missing)
    tokens = tokens_of([50, 10, 99, 30], torch.tensor([[True, True, False, True]]))
    expected = torch.cat([layer[0, 3], layer[0, 0], pooling.missing.expand(4, -1)], dim=1)
    assert_close(pooling([layer], tokens)[0][0], expected)


def test_patch_subsampling_keeps_the_share_at_every_position_from_varying_dates():
    tokens = tokens_of(list(range(12)), torch.arange(12)[None] < 9, side=64)
    kept = subsample(tokens, "patch", 1 / 3).valid[0]
    assert (kept.sum(dim=0) == 3).all()
    assert kept.any(dim=1).tolist() == [True] * 9 + [False] * 3


def test_image_subsampling_keeps_whole_images_and_at_least_one():
    tokens = tokens_of(list(range(9)))
    assert sorted(subsample(tokens, "image", 1 / 3).valid[0].sum(dim=1).tolist()) == [0] * 6 + [4] * 3
    assert subsample(tokens, "image", 0.01).valid.sum() == 4


@pytest.mark.parametrize("fusion", ["early", "late"])
def test_every_parameter_gets_a_finite_gradient_from_a_ragged_batch(fusion):
    network = Segmenter(SIZES["tiny"], {"a": 1}, 3, fusion)
    valid = torch.rand(3, 4, 1, 1).expand(3, 4, 32, 64) < torch.tensor([0, 0.6, 1])[:, None, None, None]
    values = torch.randn(3, 4, 1, 32, 64).where(valid[:, :, None], torch.nan)
    (scores,) = network({"a": Series(values, torch.arange(4).expand(3, 4), valid)}, Selection(share=0.5))
    scores.square().mean().backward()
    assert scores.shape == (3, 3, 32, 64)
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in network.parameters())
