import math

import torch
from torch.nn import functional

from terraflow.nn.attention import attend, rotate, rotations


def test_adjacent_pairs_turn_as_in_the_papers_second_equation():
    features, day = torch.randn(64), 37
    turned = rotate(features.view(1, 1, 1, 64), rotations(torch.tensor([[float(day)]]))).flatten()
    for pair in range(32):
        angle = day * 10_000 ** (-2 * pair / 64)
        matrix = torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        torch.testing.assert_close(turned[2 * pair : 2 * pair + 2], matrix @ features[2 * pair : 2 * pair + 2])


def test_bfloat16_matrix_products_agree_with_fused_attention():
    query, key, value = torch.randn(3, 2, 3, 300, 64)
    bias = -1e9 * (torch.rand(2, 1, 1, 300) < 0.3)
    ours = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), bias.bfloat16())
    expected = functional.scaled_dot_product_attention(query, key, value, bias)
    torch.testing.assert_close(ours.float(), expected, atol=0.03, rtol=0)
