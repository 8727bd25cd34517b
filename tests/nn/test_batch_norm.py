import torch
from torch.testing import assert_close

from terraflow.nn.batch_norm import BatchNorm, statistics_from


def test_unlabelled_pixels_take_no_part_in_the_statistics():
    ours, plain = BatchNorm(3), torch.nn.BatchNorm2d(3)
    features, labelled = torch.randn(2, 3, 8, 8, requires_grad=True), torch.zeros(2, 32, 32, dtype=torch.bool)
    labelled[:, :15] = True
    with statistics_from(ours, labelled):
        result = ours(features)[:, :, :4]
    assert_close(result, plain(features[:, :, :4]))
    assert_close((ours.running_mean, ours.running_var), (plain.running_mean, plain.running_var))
    result.pow(3).sum().backward()
    assert not features.grad[:, :, 4:].any()
    assert_close(ours(features), plain(features))
