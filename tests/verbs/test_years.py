"""An image model on fields that alternate between two crops, which the imagery tells apart in summer only."""

import numpy as np
import pytest
import rasterio

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_model
from terraflow.training import history
from tests.scenes import read, write

EXACT = {"precision": "float32"}
SMALL = {"window": 32, "batch_size": 4, "light_steps": 23}


def landscape(folder, years, seed, months=(4, 7)):
    random = np.random.default_rng(seed)
    fields = random.integers(2, size=(8, 8)).repeat(8, axis=0).repeat(8, axis=1)
    for year in years:
        crops = (fields + year) % 2
        write(folder / f"labels/{year}.tif", (3 + crops).astype("uint8"))
        for month in months:
            green = 0.3 + 0.4 * crops * (month > 6) * (year != years[-1]) + random.normal(0, 0.03, crops.shape)
            write(folder / f"scene/NDVI/{year}-{month:02}-15.tif", green.astype("float32"))
    return folder / "scene", folder / "labels"


@pytest.fixture(scope="module")
def yearly(tmp_path_factory):
    """Its last year's imagery shows nothing, so only history can tell. Also the rounds' grounds and maps."""
    folder, rounds, inner = tmp_path_factory.mktemp("yearly"), [], history._nearest_to_held_out
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            history, "_nearest_to_held_out", lambda *own: rounds.append((own[0], area := inner(*own))) or area
        )
        scene, labels = landscape(folder, (2020, 2021), 0)
        return terraflow.train(
            scene, labels, folder / "model", model="tiny", init="none", epochs=4, config=SMALL
        ), rounds


def test_it_maps_year_after_year_from_its_own_history(yearly, tmp_path, capsys):
    scene, labels = landscape(tmp_path, (2023, 2024), 1)
    paths = terraflow.predict(yearly[0], scene, tmp_path / "maps/map.tif")
    assert [path.name for path in paths] == ["map.2023.tif", "map.2024.tif"]
    assert (read(paths[1]) == read(labels / "2024.tif")).mean() > 0.85
    terraflow.predict(yearly[0], scene, tmp_path / "maps/map.tif")
    assert "Kept the maps of 2023, 2024" in capsys.readouterr().err
    without = terraflow.predict(yearly[0], scene, history="none", config=EXACT)
    assert terraflow.evaluate(without, labels)["years"][2024]["accuracy"] < 0.7


def test_its_training_history_comes_from_models_that_never_saw_those_labels(yearly):
    covered = 0
    for sites, area in yearly[1]:
        inside = area.inside(sites[0].grid).reshape(4, 16, 4, 16)
        assert not any(inside[row, :, column].any() for site in sites for row, column in site.training_cells)
        covered += inside
    assert (covered == 1).all()


def test_given_maps_are_read_as_history_in_training(tmp_path):
    scene, labels = landscape(tmp_path, (2020, 2021), 0)
    write(tmp_path / "earlier/2020.tif", read(labels / "2020.tif"))
    options = {"model": "tiny", "init": "none", "epochs": 2, "history": tmp_path / "earlier", "config": SMALL}
    model = terraflow.train(scene, labels, tmp_path / "m", **options)
    assert load_model(model).config.history.years == 1
    found = terraflow.predict(model, scene, history=tmp_path / "earlier", start="2021-01-01", config=EXACT)
    assert (found["map"].sel(year=2021) == read(labels / "2021.tif")).mean() > 0.85


def test_history_without_years_is_refused(model, tmp_path):
    scene, labels = landscape(tmp_path, (2020,), 0)
    with pytest.raises(UserError, match="labels with years"):
        terraflow.train(
            scene, write(tmp_path / "x.tif", read(labels / "2020.tif")), tmp_path / "m", init="none", history="own"
        )
    with pytest.raises(UserError, match="without years"):
        terraflow.predict(model, scene, tmp_path / "map.tif", history="own")


def test_labels_of_one_year_are_learned_from_that_season_alone(tmp_path):
    scene, labels = landscape(tmp_path, (2019, 2020, 2021), 0)
    with rasterio.open(labels / "2020.tif", "r+") as file:
        file.update_tags(TERRAFLOW_YEAR=2020)
    config = SMALL | {"most_steps_per_epoch": 1}
    model = terraflow.train(scene, labels / "2020.tif", tmp_path / "m", init="none", epochs=1, config=config)
    assert (load_model(model).config.yearly, load_model(model).config.slots) == (True, {"NDVI": 2})
    with pytest.raises(UserError, match="detail path"):
        terraflow.train(scene, labels, tmp_path / "m", init="none", history="own", config={"detail_path": False})
