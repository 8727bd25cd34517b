import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from terraflow import UserError
from terraflow.data.labels.opening import LabelReader
from terraflow.settings import read_settings
from tests.scenes import NORTH, WEST

GRID = GeoBox((8, 8), Affine(10, 0, WEST, 0, -10, NORTH), "EPSG:32633")


def box(top, left, bottom, right):
    return shapely.box(WEST + 10 * left, NORTH - 10 * bottom, WEST + 10 * right, NORTH - 10 * top)


def shapes(**columns):
    return gpd.GeoDataFrame(columns, crs=32633)


def opened(source, column=None, **config):
    (labels,) = LabelReader(column, read_settings(config)).open(source)
    return np.nan_to_num(labels.read(GRID), nan=-1), labels


def save(frame, path):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path)
    return path


@pytest.mark.parametrize("crs", [32633, 4326, 3035])
@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.parquet", "a.shp.zip"])
def test_every_format_crs_and_row_order_gives_the_same_pixels(tmp_path, name, crs):
    fields = shapes(
        Label=[0, 1101060000, 300, 0], geometry=[box(0, 0, 4, 4), box(2, 2, 6, 6), box(7, 0, 8, 8), box(0, 0, 1, 1)]
    )
    expected = np.full((8, 8), -1)
    expected[:4, :4], expected[2:6, 2:6], expected[7] = 0, 1101060000, 300
    expected[2:4, 2:4] = -1
    path = save(fields.sample(frac=1, random_state=crs).to_crs(crs), tmp_path / name)
    assert (opened(path)[0] == expected).all()


def test_invalid_and_empty_shapes_are_mended_or_counted():
    corners = [(0, 0), (80, -40), (80, 0), (0, -40)]
    bowtie = shapely.Polygon([(WEST + x, NORTH + y) for x, y in corners])
    twice = shapely.MultiPolygon([box(6, 0, 8, 3), box(6, 2, 8, 5)])
    codes, labels = opened(
        shapes(crop=[1, 2, 3, 4, None], geometry=[bowtie, twice, None, shapely.Polygon(), box(0, 0, 8, 8)])
    )
    assert (codes[2, 0], codes[2, 7], codes[0, 4]) == (1, 1, -1)
    assert (codes[6:, :5] == 2).all()
    assert "3 rows have no shape or no class" in labels.remarks(GRID)[0]


def test_text_classes_get_codes_that_ignore_order_case_and_padding():
    names = ["wheat", "Barley", "barley ", "", "Barley", "None"]
    codes, labels = opened(shapes(crop=names, geometry=[box(row, 0, row + 1, 8) for row in range(6)]))
    assert labels.legend == {1: "Barley", 2: "None", 3: "wheat"}
    assert codes[:6, 0].tolist() == [3, 1, 1, -1, 1, 2]


@pytest.mark.parametrize(
    ("text", "config"),
    [
        ("Longitude,LAT,class\n{lon},{lat},7\n", {}),
        ("\ufeffSurvey of 2021;;\n\nlon;lat;label\n{lon_};{lat_};7\n;;\n", {}),
        ("id,wkt,crop\n1,POINT ({lon} {lat}),7.0\n", {}),
        (f"x,y,crop\n{WEST + 35},{NORTH - 15},7\n", {"labels": {"crs": "EPSG:32633"}}),
    ],
)
def test_a_point_of_a_csv_labels_the_pixel_that_it_lies_in(tmp_path, text, config):
    lon, lat = gpd.GeoSeries([box(1, 3, 2, 4).centroid], crs=32633).to_crs(4326)[0].coords[0]
    commas = {name: str(value).replace(".", ",") for name, value in (("lon_", lon), ("lat_", lat))}
    (tmp_path / "points.csv").write_text(text.format(lon=lon, lat=lat, **commas))
    codes, _ = opened(tmp_path / "points.csv", **config)
    assert (codes[1, 3], (codes != -1).sum()) == (7, 1)


@pytest.mark.parametrize(
    ("frame", "column", "message"),
    [
        (shapes(a=[1], b=[2], geometry=[box(0, 0, 1, 1)]), None, "columns a, b.*--label-column"),
        (shapes(a=[1], geometry=[box(0, 0, 1, 1)]), "crop", "no column crop"),
        (shapes(a=[1.5], geometry=[box(0, 0, 1, 1)]), None, "fractions"),
        (shapes(a=range(1001), geometry=[box(0, 0, 1, 1)] * 1001), None, "1,001 classes"),
        (gpd.GeoDataFrame({"a": [1]}, geometry=[box(0, 0, 1, 1)]), None, "no CRS"),
        (pd.DataFrame({"x": [WEST], "y": [NORTH], "label": [1]}), None, "do not fit its CRS"),
        (pd.DataFrame({"label": [1]}), None, "no coordinates"),
    ],
)
def test_unclear_labels_are_refused(frame, column, message):
    with pytest.raises(UserError, match=message):
        opened(frame, column)


def test_a_layer_and_the_codes_that_mean_nothing_can_be_stated(tmp_path):
    for layer in ("old", "new"):
        shapes(crop=[0, len(layer) + (layer == "new")], geometry=[box(0, 0, 1, 8), box(1, 0, 8, 8)]).to_file(
            tmp_path / "a.gpkg", layer=layer
        )
    with pytest.raises(UserError, match="layers old, new"):
        opened(tmp_path / "a.gpkg")
    assert opened(tmp_path / "a.gpkg", labels={"layer": "new", "unlabelled": [0]})[0][:2, 0].tolist() == [-1, 4]
