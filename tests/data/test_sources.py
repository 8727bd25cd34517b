import shutil
import time
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine

from terraflow import UserError
from tests import ways
from tests.scenes import flat, read_all, scene_at, write

REFLECTANCE = [200, 400, 300, 3500, 1800, 900]
COLUMN = np.tile(np.arange(8), (8, 1))


@pytest.mark.parametrize("bundled", [False, True])
def test_landsat_missions_share_bands_scale_and_cloud_bits(tmp_path, bundled):
    for product, numbers in [("LE07_L2SP_190028_20200604", "123457"), ("LC08_L2SP_190028_20200612", "234567")]:
        folder = tmp_path / (name := f"{product}_20200901_02_T1")
        for number, value in zip(numbers, REFLECTANCE, strict=True):
            write(folder / f"{name}_SR_B{number}.TIF", flat(round((value / 1e4 + 0.2) / 2.75e-5), dtype="uint16"))
        write(folder / f"{name}_ST_B10.TIF", flat(44_000, dtype="uint16"))
        write(folder / f"{name}_QA_PIXEL.TIF", (1 << COLUMN).astype("uint16"), nodata=1)
        if bundled:
            shutil.make_archive(str(folder), "tar", folder)
            shutil.rmtree(folder)
    write(tmp_path / "NDVI/2020-06-12.tif", flat(0.5))
    sample = read_all(tmp_path)
    assert sample["LANDSATC2"].bands == ("BLUE", "GREEN", "RED", "NIR", "SWIR1", "SWIR2")
    np.testing.assert_allclose(sample["LANDSATC2"].values[:, :, 0, 7], [REFLECTANCE] * 2, atol=0.2)
    assert (sample["LANDSATC2"].valid == (COLUMN > 4)).all()
    assert sample["NDVI"].valid.all()


def test_both_halves_of_hls_are_one_series(tmp_path):
    halves = {"L30.T33TWM.2020060": "B02 B03 B04 B05 B06 B07", "S30.T33TWM.2020062": "B02 B03 B04 B8A B11 B12"}
    for product, bands in halves.items():
        for band, value in {"B01": 9, "B05": 9, "B08": 9, **dict(zip(bands.split(), REFLECTANCE, strict=True))}.items():
            write(tmp_path / f"HLS.{product}T100601.v2.0.{band}.tif", flat(value, dtype="int16"), scaling=(1e-4, 0))
        write(tmp_path / f"HLS.{product}T100601.v2.0.Fmask.tif", (1 << COLUMN).astype("uint8"))
    assert scene_at(tmp_path).layers["HLS30"].dates == [date(2020, 2, 29), date(2020, 3, 2)]
    layer = read_all(tmp_path)["HLS30"]
    np.testing.assert_allclose(layer.values[:, :, 0, 7], [REFLECTANCE] * 2, rtol=1e-6)
    assert (layer.valid == (COLUMN > 3)).all()


def test_a_stack_keeps_its_period_and_must_say_its_order(tmp_path):
    write(
        tmp_path / "ndvi_2020-01-01_2020-03-01.tif",
        np.arange(3)[:, None, None] + flat(0),
        bands=["X2020.01.01", "X2020.03.01", "X2020.02.01"],
    )
    assert read_all(tmp_path, start=date(2020, 1, 15))["NDVI"].values[:, 0, 0, 0].tolist() == [2, 1]
    write(tmp_path / "optical.tif", flat(1, bands=4))
    (tmp_path / "optical.txt").write_text("2020-01-01\n2020-02-01\n")
    with pytest.raises(UserError, match="order: date"):
        scene_at(tmp_path)
    (tmp_path / "optical.txt").write_text("2020-01-01\n2020-02-01\n2020-03-01\n")
    with pytest.raises(UserError, match="no multiple of its 3 dates"):
        scene_at(tmp_path)


def test_a_cubes_undated_and_label_variables_are_no_inputs():
    cube = ways.cube(ways.draw(0))
    scene = scene_at(cube.assign(crop=cube.B04[0].drop_vars("time"), label=cube.B04))
    assert {name: layer.bands for name, layer in scene.layers.items()} == {"S2L2A": ("B04", "B08")}
    assert [reason.split(",")[0] for reason in scene.left_out.values()] == [
        "undated and unknown",
        "labels are never an input",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cube: cube.drop_vars("spatial_ref"), "no CRS"),
        (lambda cube: cube.isel(x=[0, 1, 5]), "uneven steps in x"),
        (lambda cube: cube.assign_coords(time=[0, 1, 2]), "does not hold a date"),
        (lambda cube: cube.sel(y=slice(0, 1e7)), "nothing along y"),
        (lambda cube: cube.expand_dims(member=2, level=2), "has the axes"),
    ],
)
def test_a_cube_that_cannot_be_placed_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        scene_at(change(ways.cube(ways.draw(0))))


def test_labels_that_came_to_have_dates_are_still_no_input():
    cube = ways.cube(ways.draw(0))
    assert list(scene_at(cube.assign(crop=cube.B04)).layers) == ["S2L2A"]
    own = cube.rename(B04="a", B08="crop").drop_vars("SCL")
    assert scene_at(own, label_variable="crop").layers["image"].bands == ("a",)


def test_landsat_under_other_names_keeps_its_mask_and_must_state_its_scale(tmp_path):
    write(tmp_path / "LANDSATC2/2020-06-12.tif", flat(8727, bands=6, dtype="uint16"))
    write(tmp_path / "qa_pixel/2020-06-12.tif", (1 << COLUMN).astype("uint16"))
    assert "scale: 0.0000275, offset: -0.2" in scene_at(tmp_path).layers["LANDSATC2"].doubt
    assert (read_all(tmp_path)["LANDSATC2"].valid == (COLUMN > 4)).all()


def test_twelve_dates_of_one_band_are_no_twelve_bands(tmp_path):
    write(tmp_path / "S2L2A/B04.tif", flat(400, bands=12))
    with pytest.raises(UserError, match="12 unnamed bands"):
        scene_at(tmp_path)
    (tmp_path / "S2L2A/dates.txt").write_text("\n".join(f"2020-{month:02}-01" for month in range(1, 13)))
    assert read_all(tmp_path)["S2L2A"].values.shape[:2] == (12, 1)


def test_a_pixel_that_the_glimpse_misses_is_converted_like_the_other_dates(tmp_path):
    write(tmp_path / "S2L2A/2020-01-01.tif", flat(0.04, side=128), bands=["B04"])
    write(tmp_path / "S2L2A/2020-01-02.tif", np.pad(flat(0.04, side=1)[0], (0, 127)), bands=["B04"])
    np.testing.assert_allclose(read_all(tmp_path)["S2L2A"].values[:, 0, 0, 0], 400)


def test_longitudes_past_180_are_western(tmp_path):
    coordinates = {"valid_time": pd.to_datetime(["2020-01-01"]), "latitude": [1.0, 0], "longitude": [0.0, 90, 180, 270]}
    xr.DataArray([[[1, 2, 3, 4]] * 2], coordinates, name="rain").to_netcdf(tmp_path / "weather.nc")
    assert read_all(tmp_path)["weather"].values[0, 0, 0].tolist() == [3, 4, 1, 2]


@pytest.mark.parametrize("way", [ways.jp2_per_band, ways.zipped_safe, ways.netcdf, ways.zarr, ways.vrt])
def test_a_truncated_file_is_named(tmp_path, way):
    folder = way(tmp_path / "scene", ways.draw(0))
    files = [path for path in folder.rglob("*") if path.is_file() and "S1GRD" not in str(path)]
    largest = max(files, key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: largest.stat().st_size // 2])
    name = "cube.zarr" if way is ways.zarr else largest.name[:10]
    with pytest.raises(UserError, match=f"{name}.* can't be read: it is truncated"):
        read_all(folder)


def test_a_truncated_classic_netcdf_is_not_read_as_zeros(tmp_path):
    ways.cube(ways.draw(0)).astype("int32").to_netcdf(path := tmp_path / "S2L2A.nc", format="NETCDF3_64BIT")
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(UserError, match=r"S2L2A\.nc can't be read"):
        read_all(tmp_path)


def test_sizes_past_the_limits_are_refused_quickly(tmp_path):
    write(tmp_path / "bands/optical/2020-01-01.tif", flat(1, bands=513, side=1))
    write(
        tmp_path / "wide/NDVI/2020-01-01.tif",
        np.zeros((1, 500_001), "uint8"),
        transform=Affine(0.1, 0, 5e5, 0, -0.1, 5e6),
    )
    long = ways.cube(ways.draw(0)).isel(time=0, x=[0, 1], y=[0, 1], drop=True)
    long = long.expand_dims(time=pd.date_range("1960", periods=20_001))
    start = time.monotonic()
    for data, things in (
        (tmp_path / "bands", "513 bands"),
        (tmp_path / "wide", "500,001 pixels"),
        (long, "20,001 dates"),
    ):
        with pytest.raises(UserError, match=f"{things}.*the limit is"):
            scene_at(data)
    assert time.monotonic() - start < 5
