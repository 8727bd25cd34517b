import shutil
from functools import partial

import numpy as np
import pytest

from terraflow import UserError
from terraflow.datasets import impactmesh
from terraflow.datasets.chips import write_scenes
from terraflow.datasets.experiments import EXPERIMENTS
from tests.datasets import downloads
from tests.scenes import read, read_all, scene_at


def scenes_of(name, root, out, dates=None):
    experiment = EXPERIMENTS[name]
    folder = write_scenes(experiment.entries(root, dates or experiment.dates), out, experiment.metres, dates, None)
    return {split.name: sorted(split.iterdir()) for split in folder.iterdir() if split.is_dir()}


def sizes(scenes):
    return [len(scenes.get(split, ())) for split in ("train", "validation", "test")]


def dates(scene, modality):
    return [str(day) for day in scene_at(scene).layers[modality].dates]


def levels(scene, modality):
    return np.nanmean(read_all(scene)[modality].values, axis=(2, 3))


def classes(scene):
    return np.nan_to_num(read(scene / "labels.tif")[::4, 0], nan=-1).tolist()


@pytest.mark.parametrize(
    ("name", "download", "counts", "decibels"),
    [
        ("kuro-siwo", downloads.kuro_siwo_geobench, [2, 1, 1], [-10, -20, -30]),
        ("kuro-siwo-original", downloads.kuro_siwo, [3, 1, 1], [-10, -20, -30]),
        ("kuro-siwo-risk", downloads.kuro_siwo, [2, 1, 1], [-10, -20]),
    ],
)
def test_kuro_siwo_is_in_time_order_in_decibels_and_without_outliers(tmp_path, name, download, counts, decibels):
    download(tmp_path)
    scenes = scenes_of(name, tmp_path, tmp_path / "out")
    assert sizes(scenes) == counts
    (scene,) = scenes["test"]
    np.testing.assert_allclose(levels(scene, "S1GRD")[:, 0], decibels, atol=0.1)
    assert np.diff(read_all(scene)["S1GRD"].days).tolist() == [12] * (len(decibels) - 1)
    assert (~read_all(scene)["DEM"].valid).sum() == 2
    assert classes(scene) == [0, 1, 2, -1, 0, 1, -1, -1]


@pytest.mark.parametrize("radar", [True, False])
def test_pastis_frames_keep_their_own_dates(tmp_path, radar):
    downloads.pastis(tmp_path, radar)
    scenes = scenes_of("pastis-original", tmp_path, tmp_path / "out")
    assert sizes(scenes) == [3, 1, 1]
    months = [1, 2, 4, 6, 7, 9, 11]
    for scene in (*scenes["validation"], *scenes["test"]):
        assert dates(scene, "S2L2A") == [f"2019-{month:02}-01" for month in months]
        np.testing.assert_allclose(levels(scene, "S2L2A")[:, 0], 200 * np.array(months), rtol=0.02)
        assert {name: layer.values.shape[:2] for name, layer in read_all(scene).items() if name != "S2L2A"} == (
            {"S1GRD": (14, 2)} if radar else {}
        )
        assert classes(scene)[:3] == [0, 1, -1]


def test_impactmesh_has_only_the_dates_before_the_event(tmp_path):
    downloads.impactmesh(tmp_path, "fire")
    (scene,) = scenes_of("impactmesh-fire", tmp_path, tmp_path / "out")["test"]
    assert (dates(scene, "S2L2A"), dates(scene, "S1RTC")) == (
        ["2021-05-01", "2021-06-01"],
        ["2021-05-03", "2021-05-28"],
    )
    np.testing.assert_allclose(levels(scene, "S2L2A")[:, 0], [400, 800], rtol=0.02)
    assert [(~read_all(scene)[name].valid).sum() for name in ("S2L2A", "S1RTC")] == [1, 1]
    (scene,) = scenes_of("impactmesh-fire", tmp_path, tmp_path / "out", dates=1)["test"]
    assert dates(scene, "S2L2A") == ["2021-06-01"]


def test_the_flood_class_follows_the_mask_release_or_is_asked_for(tmp_path, monkeypatch):
    downloads.impactmesh(tmp_path, "flood", (0, 1, 2, -1))
    assert impactmesh.flood_class(tmp_path) == "2"
    downloads.impactmesh(tmp_path, "flood", (0, 1, -1))
    with pytest.raises(UserError, match=r"(?s)permanent water.*disaster: 1.*huggingface"):
        impactmesh.flood_class(tmp_path)
    monkeypatch.setattr(impactmesh, "ENOUGH_MASKS", 4)
    assert impactmesh.flood_class(tmp_path) == "1"


def test_multicrop_is_time_major(tmp_path):
    downloads.multicrop(tmp_path)
    (scene,) = scenes_of("multicrop", tmp_path, tmp_path / "out")["test"]
    assert dates(scene, "S2L2A") == ["2022-03-08", "2022-06-21", "2022-09-24"]
    assert read_all(scene)["S2L2A"].bands == ("B02", "B03", "B04", "B8A", "B11", "B12")
    np.testing.assert_allclose(levels(scene, "S2L2A").ravel(), 100 * np.arange(1, 19), rtol=0.02)
    assert classes(scene)[:3] == [-1, 3, 13]


def test_geobenchs_real_files(real_data, tmp_path):
    opened = partial(scenes_of, root=real_data / "geobench2", out=tmp_path)
    pastis, biomass, planet = (opened(name) for name in ("pastis", "biomassters", "dynamic-earthnet"))
    assert [sizes(each) for each in (pastis, biomass, planet)] == [[5, 2, 2], [5, 2, 2], [3, 1, 1]]
    assert dates(pastis["validation"][0], "S2L2A") == ["2018-09-17", "2018-09-22", "2018-09-27"]
    assert dates(pastis["validation"][0], "S1GRD")[:2] == ["2018-10-01", "2018-10-06"]

    # This chip has no descending radar in September, and no optical image in December.
    scene = biomass["train"][0]
    assert [day[5:7] for day in dates(scene, "S2L2A")] == ["09", "10", "02", "03", "05", "07"]
    assert dates(scene, "S1GRD")[:2] == ["2019-09-10", "2019-10-10"]
    assert -40 < levels(scene, "S1GRD").min() < levels(scene, "S1GRD").max() < 0

    scene = planet["train"][0]
    assert [day[8:] for day in dates(scene, "planet")] == ["01", "05", "10", "15", "20", "25"]
    forest = dict(zip(read_all(scene)["S2L2A"].bands, levels(scene, "S2L2A")[0], strict=True))
    assert forest["B04"] < forest["B05"] < forest["B06"] < forest["B07"] < forest["B8A"] > forest["B11"] > forest["B12"]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_wrong_root_is_told_what_to_hold_and_where_to_get_it(name, tmp_path, run):
    status, _, error = run("benchmark", name, "--root", tmp_path / "nothing", "--out", tmp_path, "--quick")
    assert status == 2
    assert "has no" in error
    assert "Get it from https://" in error


def test_missing_and_damaged_files_are_named(tmp_path):
    for part in (0, 2):
        (tmp_path / f"geobench_pastis.{part:04}.part.tortilla").write_bytes(downloads.tortilla([], parts=3))
    with pytest.raises(UserError, match=r"(?s)no geobench_pastis\.0001\.part\.tortilla.*aialliance/pastis"):
        EXPERIMENTS["pastis"].entries(tmp_path, 7)
    (tmp_path / "geobench_kuro_siwo.tortilla").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match=r"kuro_siwo\.tortilla can't be read"):
        EXPERIMENTS["kuro-siwo"].entries(tmp_path, 3)

    downloads.pastis(tmp_path)
    (tmp_path / "DATA_S2/S2_10003.npy").write_bytes(b"")
    with pytest.raises(UserError, match=r"10003 can't be read"):
        scenes_of("pastis-original", tmp_path, tmp_path / "out")
    shutil.rmtree(tmp_path / "DATA_S1D")
    with pytest.raises(UserError, match=r"no S1D_10001\.npy"):
        EXPERIMENTS["pastis-original"].entries(tmp_path, 7)
