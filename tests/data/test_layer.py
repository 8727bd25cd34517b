import numpy as np
import pytest

from terraflow import UserError
from tests.scenes import flat, read_all, write

LEFT = np.tile(np.arange(8) < 4, (8, 1))


def test_a_cloud_mask_hides_every_dated_modality_but_radar_and_weather(tmp_path):
    for name in ("NDVI/20200101", "optical/20200101", "radar/20200101", "ERA5/20200101", "NDVI/20200102", "DEM"):
        write(tmp_path / f"{name}.tif", flat(1))
    write(tmp_path / "CLM/20200101T101010.tif", LEFT.astype("uint8"), nodata=0)
    clear = {name: layer.valid.mean(axis=(1, 2)).tolist() for name, layer in read_all(tmp_path).items()}
    assert clear == {"NDVI": [0.5, 1], "optical": [0.5], "radar": [1], "ERA5": [1], "DEM": [1]}


def test_acquisitions_of_a_day_merge_and_the_first_clear_pixel_wins(tmp_path):
    write(tmp_path / "NDVI/b_20000103T100000.tif", flat(1))
    write(tmp_path / "NDVI/a_20000103T110000.tif", flat(2))
    write(tmp_path / "CLM/20000103T100000.tif", LEFT.astype("uint8"))
    write(tmp_path / "CLM/20000103T110000.tif", LEFT.T.astype("uint8"))
    layer = read_all(tmp_path)["NDVI"]
    assert layer.days.tolist() == [2]
    np.testing.assert_array_equal(layer.values[0, 0], np.where(~LEFT, 1, np.where(~LEFT.T, 2, np.nan)))
    assert (layer.valid[0] == ~(LEFT & LEFT.T)).all()


def test_scene_classes_mask_at_their_own_resolution_or_as_a_band(tmp_path):
    write(tmp_path / "S2L2A/20200101.tif", flat(900, side=24), bands=("B04",))
    write(tmp_path / "SCL/20200101.tif", np.tile(np.arange(12, dtype="uint8"), (12, 1)), metres=20)
    codes = np.tile(np.arange(24) // 2, (1, 24, 1))
    write(tmp_path / "S2L2A/20200102.tif", np.concatenate([codes, codes + 900]).astype("uint16"), bands=("SCL", "B04"))
    for valid in read_all(tmp_path)["S2L2A"].valid:
        assert np.flatnonzero(~valid[0, ::2]).tolist() == [0, 1, 3, 8, 9, 10]


def test_a_mask_of_other_codes_must_be_explained(tmp_path):
    write(tmp_path / "NDVI/20200101.tif", flat(1))
    write(tmp_path / "CLM/20200101.tif", np.where(LEFT, 4, 1).astype("uint8"))
    with pytest.raises(UserError, match="cloudy"):
        read_all(tmp_path)
    (tmp_path / "scene.yaml").write_text("CLM: {cloudy: [3, 4]}")
    assert (read_all(tmp_path)["NDVI"].valid[0] == ~LEFT).all()


@pytest.mark.parametrize(
    ("modality", "fill", "nodata"),
    [
        ("x", np.nan, None),
        ("x", np.inf, None),
        ("x", -3.4e38, None),
        ("x", -9999, None),
        ("x", 7, 7),
        ("S1GRD", 0, None),
    ],
)
def test_gaps_are_invalid_however_they_are_written(tmp_path, modality, fill, nodata):
    write(tmp_path / modality / "20200101.tif", np.where(LEFT, fill, flat(-12, 2)).astype("float32"), nodata=nodata)
    assert (read_all(tmp_path)[modality].valid[0] == ~LEFT).all()


@pytest.mark.parametrize(
    ("modality", "bands", "stored", "expected"),
    [
        ("S2L2A", 12, 0.25, 2500),
        ("S2L2A", 12, 1, 10_000),
        ("S2L2A", 12, 2500, 2500),
        ("S1GRD", 2, 0.01, -20),
        ("S1RTC", 2, -20, -20),
    ],
)
def test_known_sensors_come_in_their_unit(tmp_path, modality, bands, stored, expected):
    write(tmp_path / modality / "20200101.tif", flat(stored, bands))
    np.testing.assert_allclose(read_all(tmp_path)[modality].values, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("modality", "values"),
    [("S1GRD", flat(180, 2, dtype="uint16")), ("S2L2A", flat(80, 12, dtype="uint8")), ("RGB", flat(2000, 3))],
)
def test_values_that_cannot_be_in_the_sensors_unit_are_refused(tmp_path, modality, values):
    write(tmp_path / modality / "20200101.tif", values)
    with pytest.raises(UserError, match="scale"):
        read_all(tmp_path)


def test_two_passes_without_times_each_keep_their_own_mask(tmp_path):
    for name, cloudy in (("a", LEFT), ("b", ~LEFT)):
        values = np.stack([flat(900)[0], np.where(cloudy, 9, 4)]).astype("uint16")
        write(tmp_path / f"S2L2A/2020-01-01_{name}.tif", values, bands=("B04", "SCL"))
    assert read_all(tmp_path)["S2L2A"].valid.all()


def test_a_fourth_byte_band_of_zero_is_a_gap_only_under_black(tmp_path):
    write(tmp_path / "drone/2020-01-01.tif", np.stack([LEFT, LEFT, LEFT, 0 * LEFT]).astype("uint8"), alpha="yes")
    assert (read_all(tmp_path)["drone"].valid[0] == LEFT).all()
