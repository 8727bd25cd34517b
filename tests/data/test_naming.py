from datetime import datetime
from pathlib import PurePath

import pytest

from terraflow.data.sources.naming import parse_name

DAY, MOMENT = datetime(2018, 3, 8), datetime(2018, 3, 8, 10, 22, 41)


@pytest.mark.parametrize(
    ("path", "modality", "time"),
    [
        ("S2L2A/2018-03-08.tif", "S2L2A", DAY),
        ("S2L2A_20180308T102241.tif", "S2L2A", MOMENT),
        ("s2_l2a/2018_03_08.TIF", "S2L2A", DAY),
        ("2018-03-08/S2L2A.tif", "S2L2A", DAY),
        ("S2L2A/2018/03/08/image.tif", "S2L2A", DAY),
        ("2018/S1GRD/2018-03-08T10-22-41.tif", "S1GRD", MOMENT),
        ("images/T33TVM_20180308_s2l2a.tif", "S2L2A", DAY),
        ("S2L2A/2018-03-08_SCL.tif", "SCL", DAY),
        ("S2L2A_20180308_NDVI.tif", "NDVI", DAY),
        ("radar/2018-03-08.tif", "radar", DAY),
        ("planet_20180308_0f4e.tif", "planet", DAY),
        ("20180308_drone.tif", "drone", DAY),
        ("2018-03-08.tif", "image", DAY),
        ("dem.tif", "DEM", None),
        ("DEM/n45_e015.tif", "DEM", None),
        ("forest_from_NDVI.tif", "forest_from_NDVI", None),
        ("S2L2A/08-03-2018.tif", "S2L2A", None),
        ("S2L2A/2018-13-45.tif", "S2L2A", None),
    ],
)
def test_a_path_gives_modality_and_time(path, modality, time):
    name = parse_name(PurePath(path), {})
    assert (name.modality, name.time) == (modality, time)
