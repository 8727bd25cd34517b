import numpy as np
import pytest
from sklearn import metrics

import terraflow
from terraflow import UserError
from tests.scenes import WEST, write


def test_pooled_scores_agree_with_scikit_learn(tmp_path):
    random = np.random.default_rng(0)
    truth = random.choice([0, 3, 300, 9], (2, 20, 30)).astype("uint16")
    guess = np.where(random.random(truth.shape) < 0.6, truth, random.choice([0, 3, 5, 9], truth.shape)).astype("uint16")
    for name, labels, prediction in zip("ab", truth, guess, strict=True):
        write(tmp_path / name / "labels.tif", labels, nodata=9)
        write(tmp_path / f"maps/{name}.tif", prediction, nodata=9)

    scores = terraflow.evaluate(tmp_path / "maps", [tmp_path / "b/labels.tif", tmp_path / "a/labels.tif"])
    scored = (truth != 9) & (guess != 9)
    both = truth[scored], guess[scored]
    assert [entry["code"] for entry in scores["classes"]] == [0, 3, 5, 300]
    assert scores["confusion"] == metrics.confusion_matrix(*both).tolist()
    assert [entry["iou"] for entry in scores["classes"]] == pytest.approx(metrics.jaccard_score(*both, average=None))
    assert [entry["f1"] for entry in scores["classes"]] == pytest.approx(metrics.f1_score(*both, average=None))
    assert scores["miou"] == pytest.approx(metrics.jaccard_score(*both, average="macro"))
    assert scores["mean_f1"] == pytest.approx(metrics.f1_score(*both, average="macro"))
    assert scores["unmapped_pixels"] == ((truth != 9) & (guess == 9)).sum()


def test_labels_are_matched_on_the_ground_and_count_once(tmp_path):
    classes = np.random.default_rng(0).integers(3, size=(10, 20), dtype="uint8")
    write(tmp_path / "map.tif", classes)
    write(tmp_path / "east.tif", classes[:, 8:].repeat(2, axis=0).repeat(2, axis=1), metres=5, west=WEST + 80)
    write(tmp_path / "west.tif", classes[:, :12])
    scores = terraflow.evaluate(tmp_path / "map.tif", [tmp_path / "east.tif", tmp_path / "west.tif"])
    assert (scores["miou"], scores["pixels"]) == (1, 200)


def test_ambiguous_and_misplaced_labels_are_refused(tmp_path):
    ones = np.ones((4, 4), "uint8")
    for name in ("maps/a.tif", "maps/b.tif", "truth.tif"):
        write(tmp_path / name, ones)
    with pytest.raises(UserError, match="fits several maps"):
        terraflow.evaluate(tmp_path / "maps", tmp_path / "truth.tif")
    with pytest.raises(UserError, match="contradicts"):
        terraflow.evaluate(tmp_path / "maps/a.tif", [tmp_path / "truth.tif", write(tmp_path / "other.tif", 2 * ones)])
    with pytest.raises(UserError, match="does not overlap"):
        terraflow.evaluate(tmp_path / "maps/a.tif", write(tmp_path / "far.tif", ones, crs="EPSG:32610"))


def test_labels_beyond_the_map_are_mentioned(tmp_path, capsys):
    write(tmp_path / "map.tif", np.eye(4, dtype="uint8"))
    assert (
        terraflow.evaluate(tmp_path / "map.tif", write(tmp_path / "wide.tif", np.eye(8, dtype="uint8")))["pixels"] == 16
    )
    assert "not all of" in capsys.readouterr().err
