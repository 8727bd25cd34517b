import pytest
import torch
from torch.nn import functional

from terraflow.nn.losses import segmentation_loss


def test_without_dice_it_is_cross_entropy_over_labelled_pixels():
    scores, targets = torch.randn(2, 3, 4, 4), torch.randint(-1, 3, (2, 4, 4))
    expected = functional.cross_entropy(scores, targets, ignore_index=-1)
    torch.testing.assert_close(segmentation_loss(scores, targets, 0), expected)


def test_dice_counts_only_classes_that_are_present():
    scores, targets = torch.zeros(1, 2, 1, 5), torch.tensor([[[0, 0, 0, 0, -1]]])
    added = segmentation_loss(scores, targets, 1) - segmentation_loss(scores, targets, 0)
    assert added == pytest.approx(1 - 2 * 2 / (2 + 4 + 1))


def test_a_batch_without_labels_teaches_nothing():
    assert segmentation_loss(torch.randn(1, 2, 2, 2), torch.full((1, 2, 2), -1), 1) == 0
