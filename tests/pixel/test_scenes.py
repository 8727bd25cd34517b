import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import terraflow
from terraflow import UserError
from terraflow.mapping.pixel.engine import PixelEngine
from terraflow.mapping.pixel.rules import Rules
from tests.pixel import fields
from tests.pixel.fields import MONTHS, YEARS, codes
from tests.scenes import NORTH, WEST, read, write

EXACT = {"precision": "float32"}


@pytest.fixture
def scene(tmp_path):
    return fields.scene(tmp_path / "scene", (*YEARS, 2023))


def test_years_are_mapped_in_order_and_the_last_may_be_in_season(scene_model, scene, tmp_path):
    paths = terraflow.predict(scene_model, scene, tmp_path / "out/map.tif", end="2023-05-31")
    assert [path.name for path in paths] == [f"map.{year}.tif" for year in (*YEARS, 2023)]
    assert (tmp_path / "out/map.2023.confidence.tif").exists()
    scores = terraflow.evaluate(tmp_path / "out/map.tif", scene / "labels")
    assert [own["accuracy"] for own in scores["years"].values()] == [1] * 4
    assert scores["flips"]["mapped"] == 1
    with rasterio.open(paths[-1]) as file:
        assert "in-season: up to 2023-05-15" in file.tags()["TERRAFLOW_CAUTION"]
    terraflow.predict(scene_model, scene, tmp_path / "alone.tif", start="2023-01-01", end="2023-05-31")
    assert np.mean(read(tmp_path / "alone.tif") == codes(2023)) < 0.75


def test_next_year_reuses_the_maps_and_a_changed_year_is_made_again_with_those_after(scene_model, scene, tmp_path):
    def times(**options):
        terraflow.predict(scene_model, scene, tmp_path / "out/map.tif", config=EXACT, **options)
        return {
            path.name: path.stat().st_mtime_ns
            for path in (tmp_path / "out").glob("map*.tif")
            if "conf" not in path.name
        }

    first = times(end="2020-12-31")
    second = times(end="2022-12-31")
    assert second["map.2020.tif"] == first["map.tif"]
    third = times(start="2023-01-01", end="2023-05-31")
    assert third.items() > second.items()
    assert (read(tmp_path / "out/map.2023.tif") == codes(2023)).all()
    write(scene / "NDVI/2021-07-25.tif", read(scene / "NDVI/2021-07-15.tif"))
    assert [name for name, time in sorted(times(end="2023-05-31").items()) if time == third[name]] == ["map.2020.tif"]


def test_a_year_without_imagery_gets_no_map_and_a_note(scene_model, tmp_path, capsys):
    paths = terraflow.predict(
        scene_model, fields.scene(tmp_path / "scene", (2020, 2022)), tmp_path / "map.tif", config=EXACT
    )
    assert [path.name for path in paths] == ["map.2020.tif", "map.2022.tif"]
    assert "no imagery of 2021" in capsys.readouterr().err
    assert (read(paths[1]) == codes(2022)).all()


def test_a_pixel_gives_the_same_answer_from_a_scene_and_from_a_table(scene_model, scene, tmp_path):
    terraflow.predict(scene_model, scene, tmp_path / "map.tif", probabilities=True, config=EXACT)
    rows = [
        {"id": np.arange(256), "date": path.stem, "NDVI": read(path).ravel()} for path in (scene / "NDVI").iterdir()
    ]
    terraflow.predict(
        scene_model, pd.concat(map(pd.DataFrame, rows)), tmp_path / "out.csv", probabilities=True, config=EXACT
    )
    table = pd.read_csv(tmp_path / "out.csv").query("year == 2023")
    np.testing.assert_allclose(
        table["probability.1130"], read(tmp_path / "map.2023.probabilities.tif")[0].ravel(), atol=1e-5
    )


def copernicus(folder, year, classes, confidence=90):
    for layer, values in (("CTY", classes), ("CTYCL", np.where(classes == 0, 253, confidence).astype("uint8"))):
        name = f"CLMS_HRLVLCC_{layer}_S{year}_R10m_E46N24_03035_V01_R00"
        write(folder / name / f"{name}.tif", values)
    return folder


def test_copernicus_layers_are_history_as_published_and_an_unknown_code_is_named(scene_model, scene, tmp_path):
    def mapped(path, **config):
        options = {"start": "2023-01-01", "end": "2023-05-31", "history": path, "config": EXACT | config}
        terraflow.predict(scene_model, scene, tmp_path / "map.tif", **options)
        return read(tmp_path / "map.tif"), read(tmp_path / "map.confidence.tif")

    published = codes(2022)
    published[0, :3] = 0, 65535, 2200
    copernicus(tmp_path / "sure", 2023, codes(2022))
    classes, confidence = mapped(copernicus(tmp_path / "sure", 2022, published))
    assert (classes == codes(2023))[1:].all()
    assert confidence[1:].mean() > mapped(copernicus(tmp_path / "unsure", 2022, published, 5))[1][1:].mean() + 5
    write(tmp_path / "other/crops_2022.tif", np.where(codes(2022) == 1130, 1, 1420).astype("uint16"))
    with pytest.raises(UserError, match=r"crops_2022\.tif holds the class 1, and the model's are 1130, 1420"):
        mapped(tmp_path / "other")
    assert (mapped(tmp_path / "other", history={"classes": {1: 1130}})[0] == codes(2023)).all()


@pytest.mark.parametrize(("into", "code"), [(None, 65534), (1130, 1130)])
def test_masked_pixels_get_their_class_and_never_reach_the_network(
    scene_model, scene, tmp_path, monkeypatch, into, code
):
    counts, original = [], PixelEngine.__call__
    monkeypatch.setattr(PixelEngine, "__call__", lambda *given: counts.append(len(given[-1])) or original(*given))
    top = shapely.box(WEST, NORTH - 40, WEST + 160, NORTH)
    gpd.GeoSeries([top], crs=32633).to_file(tmp_path / "mask.gpkg")
    config = EXACT | {"mask": {"into": into}}
    for path, year in zip(
        terraflow.predict(scene_model, scene, tmp_path / "map.tif", mask=tmp_path / "mask.gpkg", config=config),
        (*YEARS, 2023),
        strict=True,
    ):
        assert (read(path)[:4] == code).all()
        assert (read(path)[4:] == codes(year)[4:]).all()
    assert counts == [192] * 4


@pytest.mark.parametrize("name", ["masks/{year}/x.tif", "masks/x_{year}0630_v{row}.tif", "masks/all.gpkg"])
def test_each_year_has_its_own_mask(scene_model, scene, tmp_path, name):
    for row, year in enumerate(YEARS):
        write(
            tmp_path / name.replace("gpkg", "png").format(year=year, row=row), np.eye(16, dtype="uint8")[[row] * 16].T
        )
    if name.endswith("gpkg"):
        rows = [shapely.box(WEST, NORTH - 10 * row - 10, WEST + 160, NORTH - 10 * row) for row in range(3)]
        gpd.GeoDataFrame({"year": YEARS}, geometry=rows, crs=32633).to_file(tmp_path / name)
    paths = terraflow.predict(scene_model, scene, tmp_path / "map.tif", mask=tmp_path / "masks", end="2022-12-31")
    assert [np.flatnonzero((read(path) == 65534).any(axis=1)).tolist() for path in paths] == [[0], [1], [2]]
    assert terraflow.evaluate(tmp_path / "map.tif", scene / "labels")["classes"][-1]["name"] == "masked"


def test_unclear_history_is_refused(scene_model, scene, tmp_path):
    for folder, names, message in [
        ("twice", ("crop_2021", "crop_2021_corrected"), "contradicts another map of 2021"),
        ("two years", ("crop_2022_model2020",), "both 2020 and 2022"),
    ]:
        for shift, name in enumerate(names):
            write(tmp_path / folder / f"{name}.tif", codes(2021 + shift))
        with pytest.raises(UserError, match=message):
            terraflow.predict(scene_model, scene, tmp_path / "map.tif", history=tmp_path / folder)


def test_a_scene_with_one_labelled_year_counts_beside_one_with_several(scene, tmp_path, capsys):
    other = fields.scene(tmp_path / "other", [2021])
    terraflow.train(
        [scene, other], "labels", tmp_path / "model", model="pixel", history="none", epochs=1, config=fields.QUICK
    )
    assert "Labels: 1,280" in capsys.readouterr().err


def test_points_with_years_given_history_and_a_season_over_new_year_train(tmp_path):
    random, rows = np.random.default_rng(0), []
    for year in YEARS:
        write(tmp_path / f"earlier/map{year - 1}.tif", codes(year - 1))
        for day in (f"{year - 1}-11-15", f"{year}-02-15"):
            write(tmp_path / f"scene/NDVI/{day}.tif", fields.greenness(0 * fields.FIELDS, MONTHS[0], random))
        for row, column in np.ndindex(8, 8):
            point = shapely.Point(WEST + 20 * column + 5, NORTH - 20 * row - 5)
            rows.append({"Year": year, "crop": codes(year)[2 * row, 2 * column], "geometry": point})
    points, config = gpd.GeoDataFrame(rows, crs=32633), fields.QUICK | {"season_start": "09-01"}
    model = terraflow.train(
        tmp_path / "scene",
        points,
        tmp_path / "model",
        model="pixel",
        history=tmp_path / "earlier",
        epochs=4,
        config=config,
    )
    assert json.loads((model / "config.json").read_text())["season"] == {"start": -5, "steps": 10}
    terraflow.predict(
        model, tmp_path / "scene", tmp_path / "map.tif", history=tmp_path / "earlier/map2019.tif", config=EXACT
    )
    assert terraflow.evaluate(tmp_path / "map.tif", points)["accuracy"] == 1


def test_a_mask_of_the_cropland_or_of_other_codes_is_refused(scene, tmp_path):
    for value, message in ((1, "seems to mark the cropland"), (4, "List the codes")):
        mask = write(tmp_path / "mask.tif", np.where(fields.FIELDS > 1, value, 0).astype("uint8"))
        with pytest.raises(UserError, match=message):
            terraflow.train(scene, "labels", tmp_path / "model", model="pixel", mask=mask)


NONE, WHEAT, OLIVES, NUTS, GRASS, ANNUAL = range(6)


def by_rules(classes, area=2500, masked=False, sure=0.9):
    classes = np.array(classes)
    classes = classes[:, None, None] if classes.ndim == 1 else classes
    chances = np.where(np.arange(5)[:, None, None] == classes[:, None], sure, (1 - sure) / 4)
    rules = Rules(NONE, np.isin(range(5), [OLIVES, NUTS]), np.arange(5) == GRASS, area)
    return rules.apply(chances, np.full(classes.shape, masked))[0].squeeze().tolist()


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        ([OLIVES, WHEAT, OLIVES, OLIVES], [OLIVES] * 4),
        ([NUTS, OLIVES, NUTS, NUTS], [NUTS] * 4),
        ([WHEAT, NUTS, WHEAT, WHEAT], [WHEAT, NONE, WHEAT, WHEAT]),
        ([WHEAT, NUTS, NUTS, NUTS], [WHEAT, NUTS, NUTS, NUTS]),
        ([WHEAT, WHEAT, WHEAT, NUTS], [WHEAT, WHEAT, WHEAT, NUTS]),
        ([NUTS, WHEAT, NUTS, GRASS], [NUTS, WHEAT, NUTS, NONE]),
    ],
)
def test_the_legacy_rules_over_the_years(years, expected):
    assert by_rules(years) == expected


def test_the_legacy_rules_mask_doubt_and_sieve():
    assert (by_rules([WHEAT], masked=True), by_rules([WHEAT], sure=0.24)) == (NONE, ANNUAL)
    field = np.full((1, 20, 20), WHEAT)
    field[0, :4, :5], field[0, 12:, 12:] = NUTS, OLIVES
    sieved = np.array(by_rules(field, area=100))
    assert (NUTS in sieved, sieved[16, 16]) == (False, OLIVES)
