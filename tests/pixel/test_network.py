import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.stock_pixel import with_stock_layers
from terraflow.mapping.compiled import CompiledInBatches
from terraflow.nn.history import MASKED, NO_DATA, HistoryEncoder, persistence
from terraflow.nn.losses import focal_loss
from terraflow.nn.packing import encode_packed
from terraflow.nn.pixel import PixelEnsemble, PixelInputs, PixelNetwork
from terraflow.nn.sizes import PIXEL_SIZES
from terraflow.nn.steps import observed_steps


def inputs(series):
    return PixelInputs([observed_steps(series)], torch.ones(len(series), 1), *torch.zeros(2, len(series), 1))


def test_the_papers_setting_has_about_its_parameters():
    network = PixelNetwork(PIXEL_SIZES["paper"], [13, 2, 2], 2, 24, 19, HistoryEncoder(19, 7, "embeddings", True))
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(2.6e6, rel=0.05)


def test_packing_the_gaps_away_equals_stock_layers_with_a_mask_and_ignores_the_batch():
    network = PixelEnsemble(lambda: PixelNetwork(PIXEL_SIZES["medium"], [3], 0, 12, 4, None), 2).eval()
    series = torch.randn(6, 12, 3).masked_fill(torch.rand(6, 12, 1) < torch.linspace(0, 1, 6)[:, None, None], torch.nan)
    with torch.no_grad():
        ours = network(inputs(series))
        torch.testing.assert_close(ours, with_stock_layers(network)(inputs(series)), atol=1e-5, rtol=0)
        torch.testing.assert_close(ours[:, 4:5], network(inputs(series[4:5])), atol=1e-5, rtol=0)


def test_the_compiled_and_packed_path_equals_the_plain_one():
    network = PixelEnsemble(lambda: PixelNetwork(PIXEL_SIZES["small"], [3], 0, 14, 4, None), 2).eval()
    series = torch.randn(300, 14, 3).masked_fill(torch.rand(300, 14, 1) < torch.rand(300, 1, 1), torch.nan)
    given = inputs(series[torch.randint(300, (900,))])
    (committee,) = network.committees()
    with torch.no_grad():
        encoded = encode_packed(
            CompiledInBatches(committee, ((0, 1),) * 3, "test", bfloat16=False), given.sources[0], 14
        )
        torch.testing.assert_close(encoded, committee(*given.sources[0][:3]), atol=1e-3, rtol=0)
        torch.testing.assert_close(network(given, [encoded]), network(given), atol=1e-3, rtol=0)


def test_stability_and_years_since_a_change_go_by_the_latest_entry():
    tokens = torch.tensor([[5, 5, 3, 5], [NO_DATA, 3, NO_DATA, 3], [MASKED, 4, 4, 4], [NO_DATA] * 4])
    assert persistence(tokens).tolist() == [[0.75, 0.5], [1, 0.5], [0.25, 0.25], [0, 0]]


def test_history_knows_order_confidence_and_the_mask():
    encoder = HistoryEncoder(3, 2, "embeddings", True)
    tokens = torch.tensor([[2, 3], [3, 2], [2, 3], [2, MASKED], [2, NO_DATA], [2, 3], [4, 3]])
    confidence = torch.tensor([[1, 1], [1, 1], [0.5, 1], [1, 1], [1, 1], [0, 1], [0, 1]])
    encoded = encoder(tokens, confidence)
    assert (torch.pdist(encoded[:5]) > 1e-2).all()
    # A class that is held with no confidence says nothing.
    torch.testing.assert_close(encoded[5], encoded[6])


def test_focal_loss_by_hand():
    scores, targets = torch.tensor([[0.8, 0.2], [0.4, 0.6]]).log(), torch.tensor([0, 0])
    assert focal_loss(scores, targets, 0, torch.ones(2)) == pytest.approx(functional.cross_entropy(scores, targets))
    assert focal_loss(scores, targets, 2, torch.ones(2)) == pytest.approx(
        -(0.04 * np.log(0.8) + 0.36 * np.log(0.4)) / 2
    )
