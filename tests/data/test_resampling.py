import numpy as np
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from terraflow.data.raster_file import open_raster
from tests.scenes import NORTH, WEST, write

GRID = GeoBox((600, 600), Affine(10, 0, WEST + 200_000, 0, -10, NORTH), "EPSG:32633")


@pytest.mark.parametrize("codes", [False, True])
@pytest.mark.parametrize("zoom", [0.5, 1, 2])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32634", "EPSG:3857", "EPSG:3035"])
def test_a_marker_lands_on_its_pixel_whatever_the_window(tmp_path, crs, zoom, codes):
    """The marker is the source's pixel under the centre of one of ours, by pyproj alone."""
    random = np.random.default_rng(0)
    source = GRID.to_crs(crs).zoom_out(zoom)
    row, column = random.integers(100, 500, 2)
    ground = Transformer.from_crs(32633, crs, always_xy=True).transform(*(GRID.affine @ (column + 0.5, row + 0.5)))
    x, y = np.floor(~source.affine @ ground).astype(int)
    values = np.full(source.shape.yx, np.nan if codes else 0, "float32")
    values[y, x] = 9
    raster = open_raster(write(tmp_path / "marker.tif", values, crs=crs, transform=source.affine))

    whole = raster.read(GRID, codes=codes)[0]
    marked = np.argwhere(whole > 0)
    assert whole[row, column] > 0
    assert np.abs(marked - (row, column)).max() <= max(1, 2 * zoom)
    for top, left, height, width in random.integers(1, 100, (5, 4)):
        window = np.s_[row - top : row + height, column - left : column + width]
        np.testing.assert_allclose(raster.read(GRID[window], codes=codes)[0], whole[window], atol=1e-3)


@pytest.mark.parametrize(("metres", "lost"), [(20, 4), (10, 1), (5, 0)])
def test_a_gap_takes_only_its_own_ground(tmp_path, metres, lost):
    values = np.full((100, 100), 3, "float32")
    values[7, 9] = np.nan
    result = open_raster(write(tmp_path / "gap.tif", values, metres=metres, west=WEST + 200_000)).read(GRID[:40, :40])
    assert np.isnan(result).sum() == lost
    np.testing.assert_allclose(result[~np.isnan(result)], 3, rtol=1e-6)
