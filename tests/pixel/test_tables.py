import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import terraflow
from terraflow import UserError
from terraflow.training.pixel import rounds
from tests.pixel import fields
from tests.scenes import snapshot

NEW = fields.table(range(100, 140), seed=1)
TRUTH = NEW[["id", "year", "label"]].drop_duplicates()


def answered(model, data, folder, **options):
    (folder / "out.parquet").unlink(missing_ok=True)
    (path,) = terraflow.predict(model, data, folder / "out.parquet", config={"precision": "float32"}, **options)
    return pd.read_parquet(path)


def accuracy(frame, year):
    return terraflow.evaluate(frame, TRUTH)["years"][year]["accuracy"]


def test_its_own_history_tells_in_may_what_the_imagery_cannot(table_model, tmp_path):
    own, without = (answered(table_model, NEW, tmp_path, end="2022-05-31", history=each) for each in (None, "none"))
    assert list(own.columns) == ["id", "year", "prediction", "confidence"]
    assert (accuracy(own, 2021), accuracy(own, 2022), accuracy(without, 2021)) == (1, 1, 1)
    assert accuracy(without, 2022) < 0.75
    assert without.query("year == 2022")["confidence"].mean() < own.query("year == 2022")["confidence"].mean() - 10


def test_history_never_includes_the_year_itself_or_a_later_one(table_model, tmp_path):
    wrong = TRUTH.assign(label=np.where(TRUTH["year"] < 2021, TRUTH["label"], "soy"))
    results = [
        answered(table_model, NEW, tmp_path, start="2021-01-01", end="2021-05-31", history=each)
        for each in (TRUTH, wrong)
    ]
    pd.testing.assert_frame_equal(*results)
    assert accuracy(results[0], 2021) == 1


def test_adding_a_year_to_a_csv_equals_one_run_and_text_stays_text(table_model, tmp_path):
    terraflow.predict(table_model, NEW, whole := tmp_path / "whole.csv")
    terraflow.predict(table_model, NEW, grown := tmp_path / "grown.csv", end="2021-12-31")
    terraflow.predict(table_model, NEW.query("year == 2022"), grown)
    pd.testing.assert_frame_equal(pd.read_csv(grown), pd.read_csv(whole), atol=1)
    assert set(pd.read_csv(whole)["prediction"]) == {"'=corn", "soy"}
    assert terraflow.evaluate(whole, TRUTH)["accuracy"] == 1


def test_order_duplicates_a_wide_form_and_a_missing_year_change_nothing(table_model, tmp_path):
    clean = answered(table_model, NEW, tmp_path)
    wide = NEW.pivot(index="id", columns="date", values="NDVI").add_prefix("NDVI_")
    for data in (pd.concat([NEW, NEW[::3]]).sample(frac=1, random_state=0), NEW.drop(columns="year"), wide):
        pd.testing.assert_frame_equal(answered(table_model, data, tmp_path), clean)
    gap = answered(table_model, NEW.assign(NDVI=NEW["NDVI"].mask(NEW["year"] == 2021)), tmp_path)
    assert gap.query("year == 2021")["prediction"].isna().all()
    assert accuracy(gap, 2022) == 1


def test_the_training_history_comes_from_members_that_never_saw_the_place(tmp_path, monkeypatch):
    taught, asked = [], []
    sampler, scores = rounds.Sampler, rounds.path_scores
    monkeypatch.setattr(rounds, "Sampler", lambda samples, *more: taught.append(samples) or sampler(samples, *more))
    monkeypatch.setattr(rounds, "path_scores", lambda *given: asked.append(given[4]) or scores(*given))
    terraflow.train(fields.table(), "label", tmp_path / "model", epochs=1, config=fields.QUICK)
    # Samples are sorted by id, with three years each. Two members take turns, and keep their folds through the rounds.
    assert len(taught) == 6
    assert all(set(samples // 3).isdisjoint(taught[turn % 2] // 3) for turn, samples in enumerate(asked))


def test_row_order_does_not_change_the_model_and_a_class_of_one_sample_is_named(tmp_path, capsys):
    data = fields.table(years=[2020]).drop(columns="year")
    data.loc[data["id"] == 5, "label"] = "hops"
    models = [
        terraflow.train(rows, "label", tmp_path / name, epochs=1, config=fields.QUICK)
        for name, rows in (("a", data), ("b", data.sample(frac=1, random_state=0)))
    ]
    assert snapshot(models[0]) == snapshot(models[1])
    assert "Fewer than 5 samples of hops" in capsys.readouterr().err
    # Without years, another year's series is aligned by the season, and several are ambiguous.
    assert list(answered(models[0], NEW.query("year == 2022").drop(columns="year"), tmp_path)) == [
        "id",
        "prediction",
        "confidence",
    ]
    with pytest.raises(UserError, match="more than one of the model's seasons"):
        answered(models[0], NEW.drop(columns=["year", "label"]), tmp_path)


def test_the_historys_classes_are_renamed_as_in_training_and_its_own_answers_never(tmp_path):
    def swapped(rows):
        return rows[["id", "year", "label"]].drop_duplicates().replace({"=corn": "soy", "soy": "=corn"})

    config = fields.QUICK | {"history": {"classes": {"=corn": "soy", "soy": "=corn"}}}
    model = terraflow.train(
        fields.table(), "label", tmp_path / "model", history=swapped(fields.table()), epochs=6, config=config
    )
    assert accuracy(answered(model, NEW, tmp_path, history=swapped(NEW), end="2022-05-31"), 2022) == 1
    terraflow.predict(model, NEW, out := tmp_path / "own.csv", end="2021-12-31")
    terraflow.predict(model, NEW, out, start="2022-01-01", end="2022-05-31")
    assert accuracy(out, 2022) == 1


def test_ids_that_change_every_year_train_without_history(tmp_path, capsys):
    data = fields.table().assign(id=lambda rows: rows["id"] + 100 * rows["year"])
    terraflow.train(data, "label", tmp_path / "model", epochs=1, config=fields.QUICK)
    assert "learns without" in capsys.readouterr().err


def test_it_regresses_in_the_labels_unit(tmp_path):
    data = fields.table(years=[2020]).assign(label=lambda rows: 5000.5 + 3000 * (rows["label"] == "soy"))
    model = terraflow.train(data, "label", tmp_path / "model", task="regress", epochs=4, config=fields.QUICK)
    result, truth = answered(model, data, tmp_path), data[["id", "year", "label"]].drop_duplicates()
    scores, pair = terraflow.evaluate(result, truth), (truth["label"], result["prediction"])
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair), rel=1e-4)
    assert scores["r2"] == pytest.approx(metrics.r2_score(*pair), rel=1e-4)
    assert scores["r2"] > 0.9


def test_scores_agree_with_scikit_learn_and_flips_with_a_count():
    truth = pd.DataFrame(
        {
            "id": [1, 2, 3, 4] * 2,
            "year": np.repeat([2020, 2021], 4),
            "label": ["a", "a", "b", "no crop", "a", "b", "b", "no crop"],
        }
    )
    mapped = truth.rename(columns={"label": "prediction"}).assign(
        prediction=["a", "b", "b", "a", "b", "a", "b", "no crop"]
    )
    scores = terraflow.evaluate(mapped[::-1], truth)
    expected = metrics.precision_recall_fscore_support(truth["label"], mapped["prediction"])
    for key, values in zip(("precision", "recall", "f1"), expected, strict=False):
        assert [entry[key] for entry in scores["classes"]] == pytest.approx(values)
    assert scores["crop_f1"] == pytest.approx(expected[2][:2].mean())
    assert scores["flips"] == pytest.approx({"mapped": 3 / 4, "labelled": 1 / 4, "spurious": 2 / 3})


def test_mistakes_are_named_and_lose_nothing(table_model, tmp_path, run):
    NEW.to_csv(data := tmp_path / "data.csv", index=False)
    TRUTH.replace("soy", "beans").to_csv(tmp_path / "history.csv", index=False)
    NEW.assign(label=np.where(NEW.index == 0, "rye", NEW["label"])).to_csv(tmp_path / "torn.csv", index=False)
    NEW.assign(NDVI=10_000 * NEW["NDVI"]).to_csv(tmp_path / "scaled.csv", index=False)
    NEW.assign(year=np.where(NEW.index == 0, 2023, NEW["year"])).to_csv(tmp_path / "late.csv", index=False)
    TRUTH.query("year == 2022").drop(columns="year").to_csv(tmp_path / "one.csv", index=False)
    before, out = snapshot(tmp_path), ("--out", tmp_path / "out.csv")
    for arguments, message in [
        (("predict", table_model, data, *out, "--history", tmp_path / "history.csv"), "holds the class beans"),
        (("predict", table_model, data, "--out", data), "did not write"),
        (("predict", table_model, data, "--out", tmp_path / "map.tif"), "is no table"),
        (("predict", table_model, data, *out, "--start", "2030-01-01"), "no dated values"),
        (("predict", table_model, tmp_path / "scaled.csv", *out), "State the factor"),
        (("train", tmp_path / "late.csv", "--labels", "label", "--out", tmp_path / "model"), "100 of 2023 has dates"),
        (("train", data, "--labels", tmp_path / "one.csv", "--out", tmp_path / "model"), "has no years"),
        (("train", data, "--labels", "crop", "--out", tmp_path / "model"), "has no column crop"),
        (("train", tmp_path / "torn.csv", "--labels", "label", "--out", tmp_path / "model"), "differ in their label"),
        (("train", data, "--labels", "label", "--out", tmp_path / "model", "--model", "tiny"), "is a table"),
    ]:
        status, _, err = run(*arguments)
        assert (status, message in err) == (2, True), err
    assert snapshot(tmp_path) == before


def test_the_ablations_run_in_one_command(tmp_path, run):
    data = fields.table().assign(mask=lambda rows: (rows["id"] < 10).astype(int))
    data.loc[data["id"] < 20, "label"] = "no crop"
    for name, rows in (("train", data), ("test", data.drop(columns="label")), ("truth", data[["id", "year", "label"]])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    status, out, _ = run("benchmark", "crop-history", "--root", tmp_path, "--quick")
    assert (status, len(out.splitlines())) == (0, 9)
    assert all(words in out for words in ("no history", "raw series", "without confidence", "class of its own"))
