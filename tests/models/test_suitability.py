import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

import terraflow
from terraflow import UserError
from terraflow.models.config import Familiar, Modality
from terraflow.models.suitability import check_scene
from tests.scenes import DATES, chequered, flat, read, scene_at, write


def config(mean, std):
    modalities = {
        "NDVI": Modality(bands=["NDVI"], unit=None, mean=[mean], std=[std], static=False),
        "DEM": Modality(bands=["DEM"], unit="metres", mean=[5], std=[2], static=True),
    }
    return SimpleNamespace(modalities=modalities, bands={name: each.bands for name, each in modalities.items()})


@pytest.mark.parametrize(("stored", "mean", "std"), [(6000, 0.5, 0.2), (0.6, 5000, 2000)])
def test_another_scale_is_refused_until_it_is_stated(tmp_path, stored, mean, std):
    write(tmp_path / "NDVI/2020-01-01.tif", flat(stored))
    write(tmp_path / "DEM.tif", flat(3000))
    with pytest.raises(UserError, match=r"NDVI: \{scale"):
        check_scene(scene_at(tmp_path), config(mean, std))
    (tmp_path / "scene.yaml").write_text(f"NDVI: {{scale: {mean / stored:f}}}")
    check_scene(scene_at(tmp_path), config(mean, std))


def test_terrain_alone_is_not_mapped(tmp_path):
    write(tmp_path / "DEM.tif", flat(3000))
    with pytest.raises(UserError, match="lacks NDVI"):
        check_scene(scene_at(tmp_path), config(0.5, 0.2))


def caution_of(model, scene, capsys):
    (path,) = terraflow.predict(model, scene, scene.parent / "map.tif")
    with rasterio.open(path) as file:
        caution = file.tags().get("TERRAFLOW_CAUTION", "")
    assert caution in capsys.readouterr().err
    return caution


def test_a_far_scene_or_another_season_says_so_in_its_map(model, tmp_path, capsys):
    chequered(scene := tmp_path / "scene", 32, 32, seed=3)
    assert caution_of(model, scene, capsys) == ""
    radar = scene / "S1GRD/2021-05-20.tif"
    write(radar, read(radar) - 15)
    assert "S1GRD is far from the training data: VV" in caution_of(model, scene, capsys)
    for day, later in zip(DATES, ("2022-11-01", "2022-12-10"), strict=True):
        shutil.move(scene / f"S2L2A/{day}.tif", scene / f"S2L2A/{later}.tif")
    assert "S2L2A is of another season: Nov, Dec, and the model learned from May, Jun" in caution_of(
        model, scene, capsys
    )


def test_bare_ground_that_fits_the_model_only_without_an_offset_must_be_settled(tmp_path):
    familiar = Familiar(low=[300, 900], middle=[1200, 2000], high=[3000, 4000], months=[1])
    modality = Modality(bands=["B04", "B08"], unit="x", mean=[0, 0], std=[1, 1], static=False, familiar=familiar)
    expected = SimpleNamespace(modalities={"S2L2A": modality}, bands={"S2L2A": modality.bands})
    soil = np.concatenate([flat(1300), flat(2100)])
    write(tmp_path / "S2L2A/2023-01-01.tif", soil, bands=modality.bands)
    assert check_scene(scene_at(tmp_path), expected) == []
    write(tmp_path / "S2L2A/2023-01-01.tif", soil + 1000, bands=modality.bands)
    with pytest.raises(UserError, match="offset: -1000"):
        check_scene(scene_at(tmp_path), expected)
    (tmp_path / "scene.yaml").write_text("S2L2A: {offset: -1000}")
    assert check_scene(scene_at(tmp_path), expected) == []
