import pytest
import torch
from einops import rearrange

from terraflow import Series
from terraflow.nn.random_start import start_from_cells
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import SIZES


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize(("row", "column"), [(0, 1), (6, 3), (5, 4)])
@torch.no_grad()
def test_a_pixel_reaches_its_own_cell_of_the_finest_branch_and_no_other(slots, row, column):
    network = Segmenter(SIZES["tiny"], {"a": 2}, 2, latest={"a": slots}).eval()
    start_from_cells(network)
    values = torch.zeros(2, slots, 2, 32, 32)
    values[1, -1, 0, 4 * row + 1, 4 * column + 2] = 50
    tokens = network.backbone.tokenize({"a": Series(values, torch.arange(slots).expand(2, -1))})
    blank, marked = network.decoder.pyramid[0](rearrange(tokens.features, "b t (r k) d -> b (t d) r k", r=2))
    assert ((marked - blank).abs().amax(dim=0) > 1e-4).nonzero().tolist() == [[row, column]]
