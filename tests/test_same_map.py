"""However the pixels are saved, and in whatever order, the map is that of the clean scene."""

from functools import cache

import numpy as np
import pytest
import rasterio

import terraflow
from tests import ways
from tests.scenes import WEST, chequered, read, write


def mapped(model, data, out):
    terraflow.predict(model, data, out, probabilities=True, config={"precision": "float32"})
    with rasterio.open(out.with_suffix(".probabilities.tif")) as file:
        return (file.transform, file.crs.to_epsg()), file.read()


@pytest.fixture(scope="module")
def clean_map(model, tmp_path_factory):
    @cache
    def of(seed):
        folder = tmp_path_factory.mktemp("clean")
        return mapped(model, ways.clean(folder / "scene", ways.draw(seed)), folder / "map.tif")

    return of


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("way", ways.WAYS)
def test_a_way_of_saving_gives_the_clean_map(model, clean_map, tmp_path, way, seed):
    grid, probabilities = mapped(model, way(tmp_path / "scene", ways.draw(seed)), tmp_path / "map.tif")
    assert grid == clean_map(seed)[0]
    np.testing.assert_allclose(probabilities, clean_map(seed)[1], atol=1e-4)


def test_the_comparison_would_notice_an_offset_left_in(model, clean_map, tmp_path):
    scene = ways.clean(tmp_path / "scene", ways.draw(0), ways.with_offset)
    (scene / "scene.yaml").write_text("S2L2A: {offset: 0}")
    assert np.nanmax(np.abs(mapped(model, scene, tmp_path / "map.tif")[1] - clean_map(0)[1])) > 0.1


def test_a_folder_per_modality_gives_each_chip_its_map_and_its_labels(model, tmp_path):
    for number, chip in enumerate(("north_7", "south_12")):
        chequered(tmp_path / "apart" / chip, 64, 64, seed=number, west=WEST + 50_000 * number)
        for path in (tmp_path / "apart" / chip).rglob("*.tif"):
            name = f"{path.parent.name}/{chip}_{path.name}" if path.stem != "labels" else f"labels/{chip}.tif"
            (tmp_path / "chips" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "chips" / name).write_bytes(path.read_bytes())
    apart = terraflow.predict(model, (tmp_path / "apart").iterdir(), tmp_path / "a")
    together = terraflow.predict(model, tmp_path / "chips", tmp_path / "b")
    assert [path.name for path in together] == ["north_7.tif", "south_12.tif"]
    assert all((read(first) == read(second)).all() for first, second in zip(apart, together, strict=True))
    assert terraflow.evaluate(tmp_path / "b", tmp_path / "chips/labels")["pixels"] == 2 * 64**2


def test_a_nan_spoils_no_neighbour(model, tmp_path):
    pixels = ways.draw(0)
    pixels.classes[:] = 4
    before = mapped(model, ways.fractions(tmp_path / "a", pixels), tmp_path / "a.tif")[1]
    pixels.optical[1, 0, 20, 20] = 0
    coarse = np.where(np.arange(900).reshape(30, 30) == 310, np.nan, np.full((2, 30, 30), 0.03, "float32"))
    after = mapped(model, ways.fractions(tmp_path / "b", pixels), tmp_path / "b.tif")[1]
    np.testing.assert_allclose(after, before, atol=0.01)
    write(tmp_path / "b/S1GRD/2021-05-21.tif", coarse, metres=20)
    assert np.isfinite(mapped(model, tmp_path / "b", tmp_path / "b.tif")[1]).all()
