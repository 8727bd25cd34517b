import shutil

import numpy as np
import pytest

import terraflow
from benchmarks.simulated_archives import RADAR_LAG, SEASONS, place, write_ssl4eo
from terraflow import UserError
from terraflow.datasets.ssl4eo import open_ssl4eo
from terraflow.models.folder import load_folder
from terraflow.settings import RECIPES, read_settings

FOLDERS = {"tar": ("S2L2A", "S2RGB", "S1GRD", "DEM", "LULC"), "zarr": ("S2L2A", "S2RGB", "S1GRD")}
QUICK = {"tokens": 400, "batch_size": 2, "views": 1, "tokenizer_steps": 2, "inputs_per_date": 9, "targets_per_date": 9}


@pytest.fixture(scope="module", params=FOLDERS)
def root(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return write_ssl4eo(folder, request.param, FOLDERS[request.param], {"train": 3, "val": 1}, places=2)


def test_both_packagings_give_the_same_values_dates_and_clouds(root):
    corpus = open_ssl4eo(root, None, 224)
    assert (len(corpus.training), len(corpus.validation), len(corpus.training[1])) == (3, 1, 2)
    sample = corpus.training[1][1]
    for name, folder, lag in (("S2L2A", "S2L2A", 0), ("RGB", "S2RGB", 0), ("S1GRD", "S1GRD", 1)):
        layer, order = sample[name], sample[name].days.argsort()
        assert (np.datetime64("2000-01-01") + layer.days[order] == SEASONS + lag * RADAR_LAG).all()
        assert np.array_equal(layer.values[order], place(folder, 3)["bands"])
        # The first date has water there, and the second a cloud.
        assert (~layer.valid).sum(axis=(1, 2)).tolist() == [0, 0 if lag else 50 * 264, 0, 0]


def test_a_corrupt_shard_is_named_and_counted_and_the_rest_trains(root, tmp_path, capsys):
    copy = shutil.copytree(root, tmp_path / "copy")
    broken = next(copy.glob("train/S1GRD/*2.*"))
    content = bytearray(broken.read_bytes())
    content[len(content) // 4 : len(content) // 4 + 64] = bytes(64)
    broken.write_bytes(content)
    out = terraflow.pretrain(copy, tmp_path / "model", init="none", config={"pretraining": QUICK})
    progress = capsys.readouterr().err
    assert f"{broken} can't be read" in progress
    assert "1 of 4 shards" in progress
    assert broken.name in (out / "report.html").read_text()
    config = load_folder(out).config
    assert config.vocabularies.keys() == config.modalities.keys() - {"RGB"}

    broken.unlink()
    for path in copy.glob("train/S2L2A/*[13].*"):
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"does not exist|can't be read"):
        terraflow.pretrain(copy, tmp_path / "model", init="none", config={"pretraining": QUICK})


def test_a_modality_that_was_not_downloaded_is_named(root):
    with pytest.raises(UserError, match="has no S2L1C"):
        open_ssl4eo(root, ["S2L2A", "S2L1C"], 224)


def test_the_recipes_hold_the_papers_settings():
    recipes = {path.stem: read_settings(path.stem).pretraining for path in RECIPES.glob("*.yaml")}
    assert {name: (each.model, each.masking, each.learning_rate, each.tokens) for name, each in recipes.items()} == {
        f"terraflow-{size}-{short}": (size, masking, rate, 75 * 10**9)
        for size, rate in (("tiny", 6.4e-4), ("base", 1.6e-4))
        for short, masking in (("rs", "random"), ("tds", "tds"))
    }
