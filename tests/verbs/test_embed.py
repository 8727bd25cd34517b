import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
import xarray as xr

import terraflow
from terraflow import UserError
from tests.pixel import fields
from tests.scenes import NORTH, WEST, chequered, read, read_all, write


@pytest.fixture
def scene(tmp_path):
    chequered(tmp_path / "scene", 70, 100)
    return tmp_path / "scene"


def test_a_patch_is_the_mean_of_the_encoders_last_tokens(model, scene, tmp_path):
    (path,) = terraflow.embed(model, scene, tmp_path / "features.tif")
    encoder, inputs = terraflow.Encoder.from_pretrained(model, ["S1GRD", "S2L2A"]), {}
    for name, layer in read_all(scene).items():
        mean, std = np.array([encoder.statistics[name][band] for band in layer.bands], "float32").T[..., None, None]
        values = (layer.values[..., 32:64, 64:96] - mean) / std
        inputs[name] = terraflow.Series(torch.tensor(values)[None], torch.tensor(layer.days)[None])
    expected = encoder(inputs)[-1].view(3, 2, 2, -1).mean(dim=0).permute(2, 0, 1).detach()
    with rasterio.open(path) as file:
        assert (file.shape, file.res, file.bounds.left, file.bounds.top) == ((5, 7), (160, 160), WEST, NORTH)
        np.testing.assert_allclose(file.read()[:, 2:4, 4:6], expected, atol=1e-4)


def test_zarr_xarray_and_geotiff_agree_and_pixels_tell_the_classes_apart(model, scene, tmp_path):
    for _ in range(2):
        (store,) = terraflow.embed(model, scene, tmp_path / "features.zarr", per_pixel=True)
    (path,) = terraflow.embed(model, scene, tmp_path / "features.tif", per_pixel=True)
    for dataset in (
        xr.open_zarr(store, consolidated=False, chunks=None),
        terraflow.embed(model, scene, per_pixel=True),
    ):
        assert (dataset.embedding.to_numpy() == read(path)).all()
        assert (dataset.embedding.odc.crs.epsg, dataset.odc.geobox.affine.c) == (32633, WEST)
    features, labels = read(path).reshape(48, -1).T, read(scene / "labels.tif").ravel()
    distances = [np.linalg.norm(features - features[labels == code].mean(axis=0), axis=1) for code in (0, 7)]
    assert (7 * np.argmin(distances, axis=0) == labels).mean() > 0.95
    assert sorted(each.name for each in tmp_path.iterdir()) == ["features.tif", "features.zarr", "scene"]


def test_a_pixel_model_embeds_a_table_and_a_scene_alike(tmp_path):
    table = fields.table(years=[2020]).drop(columns="year")
    model = terraflow.train(table, "label", tmp_path / "model", epochs=1, config=fields.QUICK)
    for day, rows in table.groupby("date"):
        write(tmp_path / f"scene/NDVI/{day}.tif", rows["NDVI"].to_numpy().reshape(6, 10))
    rows = pd.read_csv(terraflow.embed(model, table, tmp_path / "features.csv")[0]).set_index("id").sort_index()
    pixels = terraflow.embed(model, tmp_path / "scene").embedding.to_numpy().reshape(-1, 60).T
    np.testing.assert_allclose(rows, pixels, atol=1e-4)
    assert rows.std().max() > 0.01


def test_other_files_are_not_replaced(model, scene, tmp_path):
    terraflow.predict(model, scene, tmp_path / "map.tif", config={"precision": "float32"})
    (tmp_path / "cube.zarr").mkdir()
    for name in ("map.tif", "cube.zarr"):
        with pytest.raises(UserError, match=r"not an embedding|holds our map"):
            terraflow.embed(model, scene, tmp_path / name)


def test_a_store_that_was_made_from_ours_is_not_replaced(model, scene, tmp_path):
    (store,) = terraflow.embed(model, scene, tmp_path / "features.zarr")
    ours = xr.open_zarr(store, consolidated=False, chunks=None)
    ours.assign(clusters=ours.embedding.max("feature")).to_zarr(tmp_path / "mine.zarr", consolidated=False)
    with pytest.raises(UserError, match="not an embedding"):
        terraflow.embed(model, scene, tmp_path / "mine.zarr")
