import numpy as np
import pytest

from terraflow import UserError
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from tests.scenes import flat, read_all, write

BANDS = ("B04", "B08")


def ground(*covers):
    """Stripes of red and near infrared reflectance."""
    return np.array(covers).T[:, None].repeat(8, axis=1).repeat(4, axis=2)


CROP, WATER, SOIL, CLOUD = (350, 4000), (150, 80), (1500, 2200), (6000, 6200)


def series(folder, images, statement=None):
    for day, image in images.items():
        write(folder / f"S2L2A/{day}.tif", image.astype("uint16"), bands=BANDS)
    if statement:
        (folder / "scene.yaml").write_text(f"S2L2A: {{{statement}}}")
    open_scenes([folder], Selection())
    return read_all(folder)["S2L2A"].values[:, 0, 0, 0].tolist()


def test_an_undeclared_offset_that_water_shows_is_removed_from_its_years_only(tmp_path, capsys):
    images = {
        "2021-06-01": ground(CROP, WATER),
        "2021-07-01": ground(CLOUD, CLOUD),
        "2022-06-01": ground(CROP, WATER) + 1000,
        "2022-07-01": ground(CLOUD, CLOUD) + 1000,
    }
    assert series(tmp_path, images) == [350, 6000, 350, 6000]
    assert "it is not declared" in capsys.readouterr().err


@pytest.mark.parametrize(("statement", "red"), [("offset: -1000", 350), ("offset: 0", 1350)])
def test_plants_without_a_dark_pixel_stop_until_the_user_decides(tmp_path, statement, red):
    images = {"2023-06-01": ground(CROP, SOIL) + 1000}
    with pytest.raises(UserError, match=r"(?s)2023-06-01.tif has no dark pixels.*offset: -1000.*offset: 0"):
        series(tmp_path, images)
    assert series(tmp_path, images, statement) == [red]


def test_a_stated_offset_is_not_removed_twice(tmp_path):
    images = {"2021-06-01": ground(CROP), "2021-07-01": ground(CLOUD), "2022-06-01": ground(CROP) + 1000}
    assert series(tmp_path, images, "offset: -1000") == [350, 6000, 350]


def test_desert_and_a_hazy_day_are_left_as_they_are(tmp_path):
    assert series(tmp_path / "desert", {"2023-06-01": ground(SOIL)}) == [1500]
    images = {f"2023-06-0{day}": ground(CROP) + 900 * (day == 4) for day in range(1, 5)}
    assert series(tmp_path / "hazy", images) == [350, 350, 350, 1250]


def test_linear_radar_too_bright_for_power_must_be_settled(tmp_path):
    write(tmp_path / "S1RTC/2023-06-01.tif", flat(0.2, 2))
    with pytest.raises(UserError, match="backscatter: amplitude"):
        open_scenes([tmp_path], Selection())
    (tmp_path / "scene.yaml").write_text("S1RTC: {backscatter: amplitude}")
    np.testing.assert_allclose(read_all(tmp_path)["S1RTC"].values, 20 * np.log10(0.2), rtol=1e-6)


def test_a_date_on_another_scale_is_named(tmp_path):
    for day, value in enumerate([0.5, 6000, 0.7], start=1):
        write(tmp_path / f"NDVI/2023-06-0{day}.tif", flat(value))
    with pytest.raises(UserError, match=r"2023-06-02\.tif.* up to 6000"):
        open_scenes([tmp_path], Selection())
