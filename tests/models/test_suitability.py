from types import SimpleNamespace

import pytest

from terraflow import UserError
from terraflow.models.config import Modality
from terraflow.models.suitability import check_scene
from tests.scenes import flat, scene_at, write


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
