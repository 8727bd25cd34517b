import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import Geod

import terraflow
from benchmarks.coverage import coverage
from terraflow import UserError
from terraflow.assessment.areas import estimate
from terraflow.assessment.strata import pixel_areas
from tests.scenes import NORTH, WEST, write


def both(interval):
    return interval["estimate"], interval["margin"]


def test_the_estimator_matches_a_case_worked_by_hand():
    # 900 ha with 8 of 10 right, and 100 ha with 4 of 5.
    result = estimate(np.array([[8, 2], [1, 4]]), np.array([900, 100]))
    variance = 0.9**2 * 0.8 * 0.2 / 9 + 0.1**2 * 0.8 * 0.2 / 4
    assert both(result["classes"][1]["hectares"]) == pytest.approx((180 + 80, 1.96 * 1000 * variance**0.5))
    assert both(result["accuracy"]) == pytest.approx((0.8, 1.96 * variance**0.5))
    assert both(result["classes"][1]["users_accuracy"]) == pytest.approx((0.8, 1.96 * 0.2))
    producers = ((100 * 180 / 260) ** 2 * 0.16 / 4 + (80 / 260 * 900) ** 2 * 0.16 / 9) / 260**2
    assert both(result["classes"][1]["producers_accuracy"]) == pytest.approx((80 / 260, 1.96 * producers**0.5))


def test_the_estimator_matches_olofssons_published_example():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    result = estimate(counts, 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000]))
    published = [(21_158, 6158), (11_686, 3756), (285_770, 15_510), (581_386, 16_282)]
    np.testing.assert_allclose([both(each["hectares"]) for each in result["classes"]], published, atol=1)
    assert both(result["accuracy"]) == pytest.approx((0.95, 0.02), abs=0.005)


def test_intervals_cover_the_truth(tmp_path):
    assert 0.92 < np.mean(coverage(tmp_path, side=100, size=400, repeats=300)) < 0.98


@pytest.mark.parametrize(
    ("crs", "affine"),
    [
        (4326, Affine(0.2, 0, 10, 0, -0.2, 80)),
        (3857, Affine(900, 0, 0, 0, -900, 9e6)),
        (2263, Affine(30, 5, 1e6, 5, -30, 2e5)),
    ],
)
def test_pixels_have_their_area_on_the_ground(crs, affine):
    grid = GeoBox((150, 90), affine, f"EPSG:{crs}")
    outline = grid.extent.segmented(abs(affine.a)).to_crs("EPSG:4326").geom
    assert pixel_areas(grid).sum() == pytest.approx(
        abs(Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]), rel=1e-4
    )


def test_a_pixels_chance_goes_by_its_area(tmp_path):
    write(tmp_path / "map.tif", np.ones((900, 100), "uint8"), metres=0.1, west=0, north=90, crs="EPSG:4326")
    points = pd.read_csv(terraflow.sample(tmp_path / "map.tif", 2000, tmp_path / "sample.csv"))
    assert (points["lat"] < 30).mean() == pytest.approx(0.5, abs=0.04)


@pytest.fixture
def drawn(tmp_path):
    """A map whose rare class is really twice as large, and its sample with the true labels."""
    mapped, truth = np.ones((2, 60, 50), "uint8")
    mapped[:3], truth[:6], mapped[50:] = 7, 7, 255
    path = write(tmp_path / "map.tif", mapped, nodata=255)
    points = gpd.read_file(terraflow.sample(path, 600, tmp_path / "sample.gpkg")).to_crs(32633)
    assert points["label"].isna().all()
    return path, points.assign(label=truth[((NORTH - points.geometry.y) // 10).astype(int), 0])


def test_a_labelled_sample_corrects_the_maps_areas(drawn, run, tmp_path):
    path, points = drawn
    assert points.geometry.is_unique
    assert (points.geometry.y > NORTH - 30).sum() == 50 + 0.06 * 500
    points.sample(frac=1, random_state=0).to_file(tmp_path / "labelled.shp")
    areas = terraflow.evaluate(path, tmp_path / "labelled.shp", areas=True)["areas"]
    rare = areas["classes"][1]
    assert (areas["probability_sample"], areas["samples"]) == (True, 600)
    assert rare["mapped_hectares"] == pytest.approx(1.5, rel=0.002)
    assert abs(rare["hectares"]["estimate"] - 3) < rare["hectares"]["margin"] < 0.6
    status, out, _ = run("evaluate", path, "--labels", tmp_path / "labelled.shp", "--areas")
    assert (status, "estimated, ha" in out, "probability sample" in out) == (0, True, False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points.iloc[5:], "only 595 of the 600"),
        (lambda points: points.assign(label=points["label"].mask(points["id"] == 3)), "only 599 of the 600"),
        (lambda points: points.set_geometry(points.scale(-1, 1, origin=(WEST + 250, 0))), "moved"),
        (lambda points: points.drop(columns="design"), "not known to be"),
        (lambda points: points.set_geometry(points.buffer(12)), "patches of ground"),
    ],
)
def test_labels_that_are_no_probability_sample_are_called_so(drawn, change, cause, capsys):
    path, points = drawn
    assert not terraflow.evaluate(path, change(points), areas=True)["areas"]["probability_sample"]
    assert cause in capsys.readouterr().err


def test_a_sample_of_another_map_is_called_so(drawn, tmp_path):
    other = write(tmp_path / "other.tif", np.ones((60, 50), "uint8"))
    assert "another one" in terraflow.evaluate(other, drawn[1], areas=True)["areas"]["caution"]


def test_mistakes_are_refused_and_labels_are_never_overwritten(drawn, tmp_path):
    path, points = drawn
    with pytest.raises(UserError, match="may hold labels"):
        terraflow.sample(path, 100, tmp_path / "sample.gpkg")
    with pytest.raises(UserError, match="at least two for each class"):
        terraflow.sample(path, 3, tmp_path / "new.csv")
    with pytest.raises(UserError, match="where the map says 7"):
        terraflow.evaluate(path, points[points.geometry.y < NORTH - 30], areas=True)
    write(tmp_path / "twin.tif", np.ones((60, 50), "uint8"))
    with pytest.raises(UserError, match="overlap"):
        terraflow.sample(tmp_path, 100, tmp_path / "new.csv")


def test_slips_and_a_forgotten_option_are_pointed_out(drawn, capsys):
    path, points = drawn
    terraflow.evaluate(path, points)
    assert "Add --areas" in capsys.readouterr().err
    terraflow.evaluate(path, points.assign(label=points["label"].mask(points["id"] == 3, 11)), areas=True)
    assert "never has these labels: 11 (1)" in capsys.readouterr().err
