import json
import shutil

import numpy as np
import pytest
import rasterio
from sklearn import metrics

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_model
from terraflow.models.preparation import prepare
from terraflow.training.fitting import Runs
from tests.scenes import WEST, chequered, read, read_all, scene_at, write

EVENT = "2021-06-10"  # the day of the second optical image
SMALL = {"window": 32, "batch_size": 8}
EXACT = {"precision": "float32"}


def flood_plain(folder, seed=0, **where):
    """One kind of square is flooded (2) four times in five, and else dry (0). A strip is permanent water (1)."""
    prone = chequered(folder, 96, 96, seed, codes=(0, 1), **where)
    labels = 2 * prone * (np.random.default_rng(seed).random(prone.shape) < 0.8)
    labels[:, :4], labels[:2] = 1, 255
    write(folder / "labels.tif", labels.astype("uint8"), nodata=255, **where)
    write(folder / "DEM.tif", (300 - 20 * prone).astype("float32"), **where)
    return labels


@pytest.fixture(scope="module")
def risk_model(tmp_path_factory):
    flood_plain(scene := tmp_path_factory.mktemp("risk") / "scene")
    (scene / "scene.yaml").write_text(f"event_date: {EVENT}")
    (scene / f"S2L2A/{EVENT}.tif").write_bytes(b"never opened")
    config = SMALL | {"risk": {"disaster": 2}, "relative_dem": True}
    return terraflow.train(
        scene, "labels.tif", scene.parent / "model", task="risk", init="none", epochs=2, config=config
    )


def test_a_risk_map_is_a_probability_and_its_scores_agree_with_scikit_learn(risk_model, tmp_path):
    labels = flood_plain(tmp_path / "scene", seed=1)
    (path,) = terraflow.predict(risk_model, tmp_path / "scene", tmp_path / "map.tif", event_date=EVENT, config=EXACT)
    risk, scores = read(path), terraflow.evaluate(path, tmp_path / "scene/labels.tif")
    assert risk.dtype == "float32"
    assert risk[labels == 2].mean() == pytest.approx(0.8, abs=0.2)

    hit, chances = labels[2:].ravel() == 2, risk[2:].ravel().astype(float)
    warned = chances >= load_model(risk_model).config.risk.threshold
    assert scores["f1"] == pytest.approx(metrics.f1_score(hit, warned))
    assert scores["precision"] == pytest.approx(metrics.precision_score(hit, warned))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(hit, chances))
    assert scores["skill"] == pytest.approx(metrics.r2_score(hit, chances))
    assert scores["skill"] > 0.4

    write(tmp_path / "dry.tif", np.zeros_like(labels, "uint8"))
    dry = terraflow.evaluate(path, tmp_path / "dry.tif")
    assert (dry["f1"], dry["skill"]) == (0, None)
    write(tmp_path / "other.tif", np.uint8(100 * (labels == 2)))
    with pytest.raises(UserError, match="disaster"):
        terraflow.evaluate(path, tmp_path / "other.tif")
    assert terraflow.evaluate(path, tmp_path / "other.tif", config={"risk": {"disaster": 100}})["skill"] > 0.4


def test_nothing_from_the_event_on_reaches_the_map(risk_model, tmp_path):
    flood_plain(scene := tmp_path / "scene", seed=1)
    for composite in ("2021-06-01_2021-06-30.tif", "20210602T000000_20210630T235959.tif"):
        shutil.copy(scene / f"S2L2A/{EVENT}.tif", scene / "S2L2A" / composite)
    (scene / "S2L2A/2021-07-01_2021-07-31.tif").write_bytes(b"never opened")

    def mapped(**options):
        return read(terraflow.predict(risk_model, scene, tmp_path / "map.tif", config=EXACT, **options)[0])

    first = mapped(event_date=EVENT)
    assert not np.array_equal(first, mapped(event_date="2021-06-11"))
    with pytest.raises(UserError, match="no event date"):
        mapped()
    (scene / "scene.yaml").write_text(f"event_date: {EVENT}")
    assert np.array_equal(first, mapped(event_date="2021-06-11"))
    for path in set(scene.glob("S2L2A/*")) - {scene / "S2L2A/2021-05-01.tif"}:
        path.unlink()
    assert np.array_equal(first, mapped())


def test_a_composites_folder_and_a_nested_scenes_event_date_count(tmp_path):
    for name in ("2020-01-02.tif", "2020-01-03_2020-01-31/composite.tif", "2020-01-10.tif"):
        write(tmp_path / "a/NDVI" / name, np.ones((4, 4), "float32"))
    (tmp_path / "a/scene.yaml").write_text("event_date: 2020-01-05")
    assert [day.day for day in scene_at(tmp_path, before_event=True).dates] == [2]


def test_a_relative_dem_ignores_the_height_above_the_sea(risk_model, tmp_path):
    flood_plain(tmp_path)
    config, low = load_model(risk_model).config, read_all(tmp_path)
    write(tmp_path / "DEM.tif", read(tmp_path / "DEM.tif") + 2000)
    values = prepare([low, read_all(tmp_path)], config)["DEM"].values
    np.testing.assert_allclose(values[0], values[1], atol=1e-3)
    assert values.std() > 0.8


def test_mistakes_with_risk_name_their_fix(tmp_path, model):
    flood_plain(scene := tmp_path / "scene")
    arguments = scene, "labels.tif", tmp_path / "model"
    with pytest.raises(UserError, match=r"classes 0, 1, 2.*risk: \{disaster"):
        terraflow.train(*arguments, task="risk", init="none", event_date=EVENT)
    with pytest.raises(UserError, match="the classes are 0, 1, 2"):
        terraflow.train(*arguments, task="risk", init="none", event_date=EVENT, config={"risk": {"disaster": "flood"}})
    with pytest.raises(UserError, match="image model"):
        terraflow.train(*arguments, task="risk", model="pixel", event_date=EVENT)
    with pytest.raises(UserError, match="is for risk maps"):
        terraflow.predict(model, scene, tmp_path / "map.tif", event_date=EVENT)


def test_values_come_back_in_the_users_unit_and_gaps_are_not_learned(tmp_path):
    truth = 50_000 + 300.5 * chequered(tmp_path / "scene", codes=(0, 1)).astype("float32")
    labels = np.where(np.random.default_rng(0).random(truth.shape) < 0.3, -9999, truth)
    write(tmp_path / "scene/labels.tif", labels)
    model = terraflow.train(
        tmp_path / "scene", "labels.tif", tmp_path / "m", task="regress", init="none", epochs=2, config=SMALL
    )
    (path,) = terraflow.predict(model, tmp_path / "scene", tmp_path / "map.tif", config=EXACT)
    with rasterio.open(path) as file:
        assert (file.dtypes, np.isnan(file.nodata)) == (("float32",), True)
    scores, both = (
        terraflow.evaluate(path, tmp_path / "scene/labels.tif"),
        np.float64([truth, read(path)])[:, labels > 0],
    )
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(*both))
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(*both))
    assert scores["r2"] == pytest.approx(metrics.r2_score(*both))
    assert scores["bias"] == pytest.approx(np.diff(both, axis=0).mean())
    assert scores["r2"] > 0.6


def test_dates_are_thinned_evenly_and_shuffled_alike_every_time(tmp_path):
    for day in range(1, 11):
        write(tmp_path / f"x/2020-01-{day:02}.tif", np.full((4, 4), day, "float32"))
    thinned = read_all(tmp_path, dates=3)["x"]
    assert thinned.values[:, 0, 0, 0].tolist() == [day.day for day in scene_at(tmp_path, dates=3).dates] == [4, 7, 10]
    first, again = (read_all(tmp_path, shuffle_dates=True)["x"] for _ in range(2))
    order = first.values[:, 0, 0, 0].tolist()
    assert order == again.values[:, 0, 0, 0].tolist() != sorted(order) == list(range(1, 11))
    assert (first.days == read_all(tmp_path)["x"].days).all()


def test_a_search_on_stated_validation_scenes_resumes_after_its_finished_trials(tmp_path, monkeypatch):
    scenes = [tmp_path / "a", tmp_path / "held/b"]
    for number, scene in enumerate(scenes):
        chequered(scene, 32, 64, seed=number, west=WEST + 1000 * number)
    config, fits, fit = {"trials": 2, "most_steps_per_epoch": 1, "validation": [tmp_path / "held"]}, [], Runs._train

    def stop_at_the_second(runs, checkpoint, network, task, ground):
        fits.append((task.plan.learning_rate, task.plan.batch_size))
        return 1 / 0 if len(fits) == 2 else fit(runs, checkpoint, network, task, ground)

    monkeypatch.setattr(Runs, "_train", stop_at_the_second)
    with pytest.raises(ZeroDivisionError):
        terraflow.train(scenes, "labels.tif", tmp_path / "m", init="none", epochs=1, config=config)
    model = terraflow.train(scenes, "labels.tif", tmp_path / "m", init="none", epochs=1, config=config)
    chosen = json.loads((model / "config.json").read_text())["chosen"]
    assert (len(fits), fits[1]) == (4, fits[2])
    assert (chosen["learning_rate"], chosen["batch_size"]) == fits[3] in fits[:2]
    assert "the 1 stated of 2 scenes" in (model / "report.html").read_text()
