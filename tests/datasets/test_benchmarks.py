import json
from functools import partial

import numpy as np
import pytest

import terraflow
from terraflow import UserError
from terraflow.datasets.experiments import EXPERIMENTS
from terraflow.training.search import search
from terraflow.verbs import image_benchmark
from tests.datasets import downloads
from tests.scenes import write

GENERATED = {
    "kuro-siwo": downloads.kuro_siwo_geobench,
    "kuro-siwo-original": downloads.kuro_siwo,
    "kuro-siwo-risk": downloads.kuro_siwo,
    "pastis-original": downloads.pastis,
    "impactmesh-flood": partial(downloads.impactmesh, disaster="flood", codes=(0, 1, 2, -1)),
    "impactmesh-fire": partial(downloads.impactmesh, disaster="fire"),
    "multicrop": downloads.multicrop,
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_benchmark_runs_in_its_quick_setting(name, tmp_path, request):
    root = tmp_path if name in GENERATED else request.getfixturevalue("real_data") / "geobench2"
    GENERATED.get(name, lambda _: None)(root)
    results = terraflow.benchmark(name, root, quick=True, out=tmp_path / "out", config={"batch_size": 2})
    measured = results["measured"]["ours"]
    assert all(len(each["runs"]) == 2 and each["std"] >= 0 for each in measured.values())
    assert all(figures.keys() <= measured.keys() for figures in results["paper"].values())


def test_the_search_is_rerun_with_more_seeds_and_a_stopped_benchmark_resumes(tmp_path, run, monkeypatch):
    downloads.kuro_siwo_geobench(tmp_path)
    arguments = ["benchmark", "kuro-siwo", "--root", tmp_path, "--out", tmp_path / "out", "--quick"]
    with monkeypatch.context() as patch:
        patch.setattr(image_benchmark, "evaluate", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(*arguments)
    status, printed, progress = run(*arguments)
    assert (status, progress.count("Kept epoch"), progress.count("Trial")) == (0, 1, 0)
    assert "the paper's figure for TerraFlow-Base-TDS" in printed
    first, second = (json.loads(path.read_text())["chosen"] for path in tmp_path.glob("out/*/run-*/result.json"))
    assert first == second
    assert run(*arguments)[1:] == (printed, "\nours\n")


def test_each_sweep_changes_what_it_names(tmp_path, monkeypatch):
    downloads.impactmesh(tmp_path, "fire")
    runs = []

    def score(self, variant, settings, seed):
        runs.append(variant)
        return {"scores": {"F1 %": seed}, "chosen": {"learning_rate": 1, "batch_size": 8}}

    monkeypatch.setattr(image_benchmark, "starting_weights", lambda *_: None)
    monkeypatch.setattr(image_benchmark.ImageBenchmark, "_score", score)
    sweep = partial(terraflow.benchmark, "impactmesh-fire", tmp_path, init="mine")
    counts = {"weights": 3, "fusion": 2, "modalities": 11, "dates": 2, "shuffle": 2, "subsampling": 5, "loss": 2}
    for name, count in counts.items():
        runs.clear()
        measured = sweep(sweep=name)["measured"]
        assert len(measured) == len(set(map(repr, runs))) == count
        assert all(each == {"F1 %": {"mean": 1, "std": 1, "runs": [0, 1, 2]}} for each in measured.values())
    with pytest.raises(UserError, match="Choose from weights"):
        sweep(sweep="colours")
    times = sweep(sweep="runtime", quick=True)["measured"]
    assert list(times) == ["dates: 1", "dates: 2"]


def test_quick_risk_skips_chips_without_the_disaster_and_a_subset_skips_those_without_its_modality(tmp_path, capsys):
    downloads.impactmesh(tmp_path, "fire")
    write(next(tmp_path.glob("data/DEM/EMSR500*")), np.full((32, 32), -9999, "i2"))
    terraflow.benchmark("impactmesh-fire", tmp_path, quick=True, out=tmp_path / "a", config={"modalities": ["DEM"]})
    assert "Left out 1 of 2 train scenes" in capsys.readouterr().err
    write(next(tmp_path.glob("data/MASK/EMSR400*")), np.zeros((32, 32), "i1"))
    with pytest.raises(UserError, match="none to test on"):
        terraflow.benchmark("impactmesh-fire", tmp_path, quick=True, out=tmp_path / "a")


def test_the_search_finds_a_minimum_and_repeats_itself():
    def tried(seed):
        trials = []
        best = search(lambda rate, batch: trials.append((rate, batch)) or abs(rate / 1e-4 - 1) + batch / 100, 16, seed)
        return best, trials

    (rate, _), trials = tried(0)
    assert 5e-5 < rate < 2e-4
    assert len(trials) == 16
    assert tried(0)[1] == trials != tried(1)[1]
