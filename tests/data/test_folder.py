from datetime import date

import numpy as np
import pytest

from terraflow import UserError
from tests.scenes import WEST, flat, read_all, scene_at, write


def test_what_is_left_out_comes_with_its_reason(tmp_path):
    for name in ("ndvi/2020-01-01.tif", "ndvi/final.tif", "ndvi/2021-01-01.tif", "DEM.tif", "forest.tif", "given.tif"):
        write(tmp_path / name, flat(1))
    for name in ("Labels_2020-01-01.tif", "labels/2020-01-01.tif", "2020-01-01/label.tif"):
        write(tmp_path / name, flat(1))
    write(tmp_path / "DEM/flood_truth.tif", flat(1))
    for name in ("notes.txt", "._DEM.tif", "DEM.tif.aux.xml"):
        (tmp_path / name).write_text("")
    scene = scene_at(tmp_path, end=date(2020, 12, 31), labels=[tmp_path / "given.tif"])
    assert list(scene.layers) == ["DEM", "NDVI"]
    expected = {
        "Labels_2020-01-01.tif": "labels",
        "labels/2020-01-01.tif": "labels",
        "given.tif": "labels",
        "forest.tif": "answer in disguise",
        "ndvi/final.tif": "no date",
        "ndvi/2021-01-01.tif": "period",
        "notes.txt": "not a raster",
        "DEM/flood_truth.tif": "labels",
        "2020-01-01/label.tif": "labels",
    }
    assert scene.left_out.keys() == expected.keys()
    assert all(words in scene.left_out[path] for path, words in expected.items())


def test_the_scene_file_states_what_names_cannot(tmp_path):
    write(tmp_path / "sen2/a_20200101.tif", np.stack([flat(1500)[0], flat(4000)[0]]).astype("uint16"))
    write(tmp_path / "slope.tif", np.where(np.eye(8), -1, 5).astype("int16"))
    write(tmp_path / "junk/2020-01-01.tif", flat(1))
    (tmp_path / "scene.yaml").write_text(
        "S2L2A: {files: 'sen2/*', bands: [nir, B2], offset: -1000}\nslope: {nodata: -1}\njunk: {ignore: true}"
    )
    sample = read_all(tmp_path)
    assert list(sample) == ["S2L2A", "slope"]
    assert (sample["S2L2A"].bands, sample["S2L2A"].values[0, :, 0, 0].tolist()) == (("B02", "B08"), [3000, 500])
    assert sample["slope"].days is None
    assert (sample["slope"].valid[0] != np.eye(8)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NDVI: {band: [a]}", "NDVI.band: no such setting"),
        ("NVDI: {scale: 2}", "describes NVDI"),
        ("NDVI: {", "not valid YAML"),
        ("NDVI: {scale: 2}\nNDVI: {nodata: 0}", "duplicate key"),
        ("- NDVI", "the top level"),
    ],
)
def test_a_mistake_in_the_scene_file_is_named(tmp_path, text, message):
    write(tmp_path / "NDVI/2020-01-01.tif", flat(1))
    (tmp_path / "scene.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        scene_at(tmp_path)


def test_bands_are_matched_by_name_whatever_their_order_or_file(tmp_path):
    red, nir = flat(300, dtype="uint16"), flat(4000, dtype="uint16")
    write(tmp_path / "S2L2A/2020-01-01.tif", np.concatenate([red, nir]), bands=("B04", "B08"))
    write(tmp_path / "S2L2A/2020-01-02.tif", np.concatenate([nir, red, red]), bands=("nir", "b4", "AOT"))
    write(tmp_path / "S2L2A/T33TWM_20200103_B08_20m.tif", nir[:, :4, :4], metres=20)
    write(tmp_path / "S2L2A/T33TWM_20200103_B04_10m.tif", red)
    write(tmp_path / "S1GRD_2020-01-01_VH_VV.tif", np.concatenate([flat(-20), flat(-10)]))
    assert read_all(tmp_path)["S1GRD"].values[0, :, 0, 0].tolist() == [-10, -20]
    assert read_all(tmp_path)["S2L2A"].values[..., 0, 0].tolist() == [[300, 4000]] * 3


def test_unnamed_bands_are_refused_unless_they_are_the_full_set(tmp_path):
    write(tmp_path / "S2L2A/2020-01-01.tif", flat(500, bands=12))
    assert scene_at(tmp_path).layers["S2L2A"].bands[8] == "B8A"
    write(tmp_path / "S2L2A/2020-01-02.tif", flat(500, bands=10))
    with pytest.raises(UserError, match=r"(?s)2020-01-02.tif has 10 unnamed bands.*scene.yaml"):
        scene_at(tmp_path)


def test_the_grid_is_the_finest_layers_and_covers_all_its_tiles(tmp_path):
    write(tmp_path / "coarse/2020-01-01.tif", flat(5, side=20), metres=30)
    write(tmp_path / "fine/west_2020-01-01.tif", flat(1))
    write(tmp_path / "fine/east_2020-01-01.tif", flat(2), west=WEST + 80)
    sample = read_all(tmp_path)
    assert sample["fine"].values[0, 0].tolist() == [[1] * 8 + [2] * 8] * 8
    np.testing.assert_allclose(sample["coarse"].values, 5, rtol=1e-6)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/optical/2020-01-01.tif", "b/optical/2020-01-01.tif"], "If each is a scene"),
        (["images/a_2020-01-01.tif", "images/b_2020-01-01.tif"], "are both images"),
        (["farm_2020-01-01_evi.tif", "farm_2020-01-09_lst.tif"], "suggest different things"),
        (["NDVI_2020-01-01_count.tif", "NDVI_2020-01-01_mean.tif"], "are both NDVI"),
        (["NDVI/may.tif", "NDVI/june.tif"], "without a date"),
    ],
)
def test_files_that_would_hide_each_other_are_refused(tmp_path, files, message):
    for name in files:
        write(tmp_path / name, flat(1))
    with pytest.raises(UserError, match=message):
        scene_at(tmp_path)


def test_a_file_in_another_place_is_named(tmp_path):
    for day, crs in enumerate(["EPSG:32633", "EPSG:32632", "EPSG:32633"], start=1):
        write(tmp_path / f"NDVI/2020-01-0{day}.tif", flat(1), crs=crs)
    with pytest.raises(UserError, match=r"^\S*2020-01-02.tif .* lies far from"):
        scene_at(tmp_path)
