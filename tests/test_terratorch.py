"""These run in TerraTorch's own environment: `make ecosystem`."""

import pytest
import torch

import terraflow

models = pytest.importorskip("terratorch.models", reason="needs TerraTorch")
tasks = pytest.importorskip("terratorch.tasks")
pytest.importorskip("terraflow.terratorch")

ARGUMENTS = {
    "backbone": "terraflow_tiny",
    "backbone_modalities": ["S1GRD", "DEM"],
    "necks": [
        {"name": "SelectIndices", "indices": [2, 5, 8, 11]},
        {"name": "ReshapeTokensToImage", "remove_cls_token": False},
        {"name": "LearnedInterpolateToPyramidal"},
    ],
    "decoder": "UNetDecoder",
    "decoder_channels": [64, 32, 16, 16],
    "num_classes": 3,
}
DAYS = torch.tensor([[0, 12, 40]] * 2)


def images(rows=64, columns=64):
    return {"S1GRD": torch.randn(2, 2, 3, rows, columns), "DEM": torch.randn(2, 1, rows, columns)}


def test_its_task_trains_the_backbone_with_the_batchs_dates():
    task = tasks.SemanticSegmentationTask(ARGUMENTS, "EncoderDecoderFactory", ignore_index=-1)
    task.training_step({"image": images(), "mask": torch.randint(3, (2, 64, 64)), "days": DAYS}, 0).backward()
    assert all(parameter.grad.any() for parameter in task.model.encoder.parameters())


def test_the_model_knows_gaps_between_dates_and_asks_for_them():
    model, batch = models.EncoderDecoderFactory().build_model("segmentation", **ARGUMENTS).eval(), images(50, 70)
    first, moved, stretched = (model(batch, days=days).output for days in (DAYS, DAYS + 900, DAYS * 3))
    assert first.shape == (2, 3, 50, 70)
    assert torch.equal(first, moved)
    assert not torch.equal(first, stretched)
    with pytest.raises(terraflow.UserError, match="dates"):
        model(batch)


def test_a_model_of_ours_lends_its_weights(model):
    arguments = ARGUMENTS | {"backbone_ckpt_path": model, "backbone_modalities": ["S1GRD"]}
    backbone = models.EncoderDecoderFactory().build_model("segmentation", **arguments).encoder
    values = images()["S1GRD"]
    ours = terraflow.Encoder.from_pretrained(model, ["S1GRD"])(
        {"S1GRD": terraflow.Series(values.transpose(1, 2), DAYS)}
    )
    torch.testing.assert_close(backbone(values, DAYS)[-1], ours[-1].view(2, 3, 16, -1).mean(dim=1))
