from types import SimpleNamespace

import numpy as np
import pytest
import torch

import terraflow
from terraflow import Series, UserError
from terraflow.assessment.reliability import Reliability
from terraflow.data.labels.index import index_labels
from terraflow.data.labels.raster import from_file
from terraflow.data.split import fold_labels
from terraflow.models.folder import load_model
from terraflow.training import answering
from terraflow.training.disturbing import disturbed
from terraflow.training.held_out import HeldOut
from terraflow.training.tasks import Classify
from tests.scenes import chequered, read, write

QUICK = {"window": 32, "batch_size": 2, "most_steps_per_epoch": 2, "use_all_labels": False}


def test_calibration_finds_the_temperature_and_mutes_a_path_of_noise(model):
    logits = 2 * torch.randn(40_000, 2)
    targets = torch.multinomial(logits.softmax(dim=1), 1)[:, 0].float()
    task = Classify(load_model(model).config, None)
    held_out = HeldOut(torch.stack([4 * logits, torch.randn_like(logits)]), targets, cells=10**6)
    assert (config := task.calibrated(held_out)).blend == pytest.approx((0.25, 0), abs=0.02)
    assert task.scores(config, held_out)["calibration_error"] < 0.01


def test_the_calibration_error_matches_a_case_worked_by_hand():
    reliability = Reliability()
    reliability.add(np.array([0.9, 0.9, 0.9, 0.9, 0.5, 1]), np.array([1, 1, 1, 0, 0, 1]))
    assert reliability.scores()["calibration_error"] == pytest.approx((4 * 0.15 + 0.5) / 6)


def test_folds_hold_each_block_out_once(tmp_path):
    labels = from_file(
        write(tmp_path / "labels.tif", np.random.default_rng(0).integers(2, size=(320, 320), dtype="uint8"))
    )
    index = index_labels(labels, labels.grid)
    flags = np.array([split.held_out[0] for split in fold_labels([labels.grid], [index], 5, 0)])
    assert (flags.sum(axis=0) == 1).all()
    assert [len({*(index.rows // 4 * 5 + index.columns // 4)[own]}) for own in flags] == [5] * 5


def test_disturbing_drops_dates_and_modalities_but_never_all_and_shifts_dates_together():
    clear = Series(torch.ones(2000, 5, 1, 1, 1), torch.arange(5).expand(2000, 5), torch.ones(2000, 5, 1, 1).bool())
    plan = SimpleNamespace(shift_days=5, jitter=0, static_jitter=0, drop_dates=0.2, drop_modalities=0.3)
    first, second = disturbed({"a": clear, "b": clear}, plan).values()
    assert (first.valid | second.valid).any(dim=1).all()
    assert (first.values.flatten() == first.valid.flatten()).all()
    assert (~first.valid.any(dim=1)).float().mean() == pytest.approx(0.3 * 0.7, abs=0.03)
    assert torch.equal(first.days, second.days)
    assert first.days[:, 0].std() == pytest.approx(5, rel=0.1)


def test_a_saving_that_harms_a_model_is_not_used(tmp_path, monkeypatch):
    chequered(scene := tmp_path / "scene")
    for day in range(1, 8):
        write(scene / f"NDVI/2021-07-0{day}.tif", read(scene / "labels.tif").astype("float32") / 9)
    answered = answering.answered

    def wrong_if_cheap(network, config, *others):
        for inputs, targets, paths in answered(network, config, *others):
            sign = -1 if config.bfloat16 or config.quota["NDVI"] < 2 else 1
            yield inputs, targets, [sign * torch.stack([0.5 - targets, targets - 0.5], 1)] * len(paths)

    monkeypatch.setattr(answering, "answered", wrong_if_cheap)
    config = load_model(
        terraflow.train(scene, "labels.tif", tmp_path / "m", init="none", epochs=1, config=QUICK)
    ).config
    assert (config.bfloat16, config.quota) == (False, {"S1GRD": 1, "S2L2A": 2, "NDVI": 3})


def test_a_frozen_encoder_stays_as_it_is_but_for_a_new_modality(model, tmp_path):
    chequered(scene := tmp_path / "scene")
    write(scene / "heat/2021-05-05.tif", read(scene / "labels.tif").astype("float32"))
    config = QUICK | {"freeze_encoder": True, "use_all_labels": True}
    terraflow.train(scene, "labels.tif", tmp_path / "m", init=model, epochs=1, config=config)
    before, after = (load_model(each).network.backbone for each in (model, tmp_path / "m"))
    torch.testing.assert_close(after.transformer.state_dict(), before.transformer.state_dict(), atol=0, rtol=0)
    assert torch.equal(after.embedding("S2L2A").weight, before.embedding("S2L2A").weight)
    with pytest.raises(UserError, match="random weights"):
        terraflow.train(scene, "labels.tif", tmp_path / "m", init="none", config=config)


def test_a_line_one_pixel_wide_is_mapped_with_a_modality_missing_too(tmp_path):
    for name, seed in (("scene", 0), ("other", 1)):
        random = np.random.default_rng(seed)
        roads = (random.random((96, 1)) < 0.08) | (random.random(96) < 0.08)
        for path in ("optical/2021-05-01.tif", "radar/2021-05-03.tif"):
            write(tmp_path / name / path, (roads + random.normal(0, 0.1, roads.shape)).astype("float32"))
        write(tmp_path / name / "labels.tif", roads.astype("uint8"))
    model = terraflow.train(
        tmp_path / "scene", "labels.tif", tmp_path / "m", init="none", epochs=2, config={"batch_size": 4}
    )
    for data in ({}, {"radar": {"ignore": True}}):
        mapped = terraflow.predict(model, tmp_path / "other", config={"data": data, "precision": "float32"})
        assert terraflow.evaluate(mapped, tmp_path / "other/labels.tif")["miou"] > 0.9
