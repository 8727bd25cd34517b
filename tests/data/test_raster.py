import numpy as np
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox

from terraflow import UserError
from terraflow.data.grid import pixel_size
from terraflow.data.raster_file import open_raster
from tests.scenes import NORTH, WEST, flat, write

GRID = GeoBox((60, 60), Affine(10, 0, WEST, 0, -10, NORTH), "EPSG:32633")


def test_a_coarser_ramp_is_interpolated_without_a_shift(tmp_path):
    eastings = np.tile(15 + 30 * np.arange(20, dtype="float32"), (20, 1))
    values = open_raster(write(tmp_path / "ramp.tif", eastings, metres=30)).read(GRID)[0]
    np.testing.assert_allclose(values[30, 2:-2], 5 + 10 * np.arange(2, 58), atol=1e-3)


def test_codes_are_never_interpolated_or_rounded(tmp_path):
    codes = np.random.default_rng(0).choice([3301010101, 3301010102], (30, 30)).astype("uint32")
    values = open_raster(write(tmp_path / "codes.tif", codes, metres=20)).read(GRID, codes=True)[0]
    assert (values == np.kron(codes, np.ones((2, 2)))).all()


@pytest.mark.parametrize("metres", [4, 10, 20])
def test_a_window_equals_that_part_of_the_whole(tmp_path, metres):
    noise = np.random.default_rng(0).random((100, 100), "float32")
    raster = open_raster(write(tmp_path / "noise.tif", noise, metres=metres, west=WEST + 70))
    np.testing.assert_allclose(raster.read(GRID[13:45, 3:35]), raster.read(GRID)[:, 13:45, 3:35], atol=1e-6)


def test_rows_from_the_bottom_up_land_the_right_way_round(tmp_path):
    values = np.arange(3600, dtype="float32").reshape(60, 60)
    path = write(tmp_path / "up.tif", values[::-1], transform=Affine(10, 0, WEST, 0, 10, NORTH - 600))
    np.testing.assert_allclose(open_raster(path).read(GRID)[0], values, atol=1e-2)


def test_pixel_sizes_are_metres_on_the_ground():
    at_60_north = GeoBox((2, 2), Affine(20, 0, 0, 0, -20, 8_399_738), "EPSG:3857")
    assert pixel_size(at_60_north) == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.98])
@pytest.mark.parametrize("profile", [{}, {"compress": "deflate", "tiled": True}, {"interleave": "band"}])
def test_a_truncated_file_is_named_when_it_is_opened(tmp_path, kept, profile):
    path = write(tmp_path / "cut.tif", np.random.default_rng(0).random((2, 300, 300)), **profile)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=r"cut\.tif can't be read"):
        open_raster(path)


@pytest.mark.parametrize("crs", [None, "EPSG:4326", 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_a_file_without_a_fitting_crs_is_refused(tmp_path, crs):
    with pytest.raises(UserError, match="no CRS"):
        open_raster(write(tmp_path / "plain.tif", flat(1), crs=crs))


def test_sparse_codes_finer_than_the_grid_survive(tmp_path):
    codes = np.zeros((600, 600), "uint8")
    codes[12, 31] = 5
    values = open_raster(write(tmp_path / "fine.tif", codes, metres=1, nodata=0)).read(GRID, codes=True)[0]
    assert (values[1, 3], np.isfinite(values).sum()) == (5, 1)
