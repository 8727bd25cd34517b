import errno
import shutil
import subprocess
import sys
from collections import Counter

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from odc.geo.geobox import GeoBox

import terraflow
from terraflow import UserError
from terraflow.data.scene import Scene
from terraflow.mapping import budget
from terraflow.mapping.engine import Engine
from terraflow.mapping.windows import WindowTiles
from tests.scenes import NORTH, WEST, chequered, read, snapshot, write

KILLED_AT_THE_TENTH_TILE = """
import os, sys, terraflow
from terraflow.mapping import journal, windows
windows.LARGEST_TILE, add = 48, journal.Journal.add
journal.Journal.add = lambda self, index, sums: os.kill(os.getpid(), 9) if index == (2, 0) else add(self, index, sums)
terraflow.predict(*sys.argv[1:], probabilities=True)
"""


@pytest.fixture
def computed(monkeypatch):
    indexes, compute = [], WindowTiles.compute
    monkeypatch.setattr(
        WindowTiles, "compute", lambda self, index, content: indexes.append(index) or compute(self, index, content)
    )
    return indexes


def test_a_small_budget_walks_in_strips_and_gives_the_same_map(mapped, whole, computed, tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"at least 1\.\dGB"):
        mapped(tmp_path / "map.tif", memory="500MB")
    monkeypatch.setattr(budget, "CACHE_SHARE", 1e-3)
    monkeypatch.setattr(budget, "LEAST_CACHE", 1)
    assert np.array_equal(mapped(tmp_path / "map.tif", memory="1.3GB"), whole)
    assert computed != sorted(computed)
    assert max(Counter(computed).values()) == 1


def test_a_killed_run_resumes_from_its_finished_tiles(model, scene, mapped, whole, computed, tmp_path, capsys):
    out = tmp_path / "out/map.tif"
    assert subprocess.run([sys.executable, "-c", KILLED_AT_THE_TENTH_TILE, model, scene, out]).returncode == -9
    assert not list(out.parent.glob("[!.]*"))
    next(out.parent.rglob("1-3.npz")).write_bytes(b"cut short")
    assert np.array_equal(mapped(out), whole)
    assert "9 of 30 tiles are finished" in capsys.readouterr().err
    assert min(computed) == (1, 3)
    assert not list(out.parent.glob(".*"))


def test_a_full_disk_loses_no_tile_and_changed_inputs_are_never_mixed_in(
    scene, mapped, computed, tmp_path, monkeypatch, capsys
):
    copy, save = shutil.copytree(scene, tmp_path / "scene"), np.savez

    def fill_the_disk():
        def until_full(path, **arrays):
            if len(list(path.parent.glob("*-*.npz"))) == 7:
                raise OSError(errno.ENOSPC, "No space left on device")
            save(path, **arrays)

        with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*resumes"):  # noqa: PT012
            patch.setattr(np, "savez", until_full)
            mapped(tmp_path / "map.tif", copy)
        computed.clear()

    fill_the_disk()
    mapped(tmp_path / "map.tif", copy)
    assert min(computed) == (1, 2)
    fill_the_disk()
    labels = chequered(copy, 260, 230, seed=4)
    assert (7 * mapped(tmp_path / "map.tif", copy).argmax(axis=0) == labels).mean() > 0.9
    assert min(computed) == (0, 0)
    assert "starts anew" in capsys.readouterr().err


def test_a_run_that_stops_at_a_later_scene_keeps_the_earlier_maps(model, tmp_path, monkeypatch, computed):
    scenes, call = [tmp_path / "a", tmp_path / "b"], Engine.__call__
    for scene in scenes:
        chequered(scene, 32, 32)
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "__call__", lambda *arguments: call(*arguments) if len(computed) == 1 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            terraflow.predict(model, scenes, tmp_path / "maps")
    assert len(terraflow.predict(model, scenes, tmp_path / "maps")) == 2
    assert len(computed) == 3
    assert not list((tmp_path / "maps").glob(".*"))


def test_only_the_area_is_read_and_mapped(model, scene, tmp_path, monkeypatch):
    corners = [shapely.box(WEST + x, NORTH - y - 300, WEST + x + 300, NORTH - y) for x, y in ((101, 101), (1901, 2201))]
    area, reads, original = gpd.GeoSeries(corners, crs=32633).to_crs(4326), [], Scene.read
    area.to_file(tmp_path / "area.gpkg")
    monkeypatch.setattr(Scene, "read", lambda self, *arguments: reads.append(None) or original(self, *arguments))
    (path,) = terraflow.predict(model, scene, tmp_path / "map.tif", area=tmp_path / "area.gpkg")
    with rasterio.open(path) as file:
        assert tuple(file.bounds) == (WEST + 100, NORTH - 2510, WEST + 2210, NORTH - 100)
        assert (file.read(1) != file.nodata).sum() == 2 * 31**2
    assert len(reads) <= 5
    assert terraflow.evaluate(path, scene / "labels.tif")["accuracy"] > 0.8
    world = gpd.GeoSeries([shapely.box(-170, -60, 170, 80)], crs=4326)
    assert (read(terraflow.predict(model, scene, tmp_path / "map.tif", area=world)[0]) < 255).sum() == 260 * 230
    with pytest.raises(UserError, match="No polygon of --area"):
        terraflow.predict(model, scene, tmp_path / "map.tif", area=area.translate(1, 0))


def test_imagery_of_two_utm_zones_gives_a_map_in_each_and_they_meet_at_the_meridian(model, tmp_path):
    for zone, west in ((32, 11.99), (33, 11.997)):
        grid = GeoBox.from_bbox((west, 48, west + 0.013, 48.004), 4326, resolution=1e-3).to_crs(
            32600 + zone, resolution=10
        )
        for day in ("2021-05-01", "2021-06-10"):
            values = np.full((2, *grid.shape.yx), 1000, "uint16")
            write(
                tmp_path / f"scene/S2L2A/T{zone}UQU_{day}.tif",
                values,
                crs=grid.crs.proj,
                transform=grid.affine,
                bands=("B04", "B08"),
            )
    paths = terraflow.predict(
        model, tmp_path / "scene", tmp_path / "map.tif", config={"data": {"S2L2A": {"offset": 0}}}
    )
    assert [path.name for path in paths] == ["map.utm32.tif", "map.utm33.tif"]
    longitudes = []
    for path, epsg in zip(paths, (32632, 32633), strict=True):
        with rasterio.open(path) as file:
            assert (file.crs.to_epsg(), file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (epsg, "COG")
            points = gpd.points_from_xy(*file.xy(*(file.read(1) != file.nodata).nonzero()), crs=epsg)
            longitudes.append(points.to_crs(4326).x)
    ends = [end(each) for each in longitudes for end in (np.min, np.max)]
    np.testing.assert_allclose(ends, [11.99, 12, 12, 12.01], atol=1.3e-3)
    np.testing.assert_allclose(ends[1:3], 12, atol=1e-4)
    across = gpd.GeoDataFrame({"label": [7]}, geometry=[shapely.box(11.997, 48.001, 12.003, 48.003)], crs=4326)
    assert terraflow.evaluate(tmp_path, across)["pixels"] == pytest.approx(44.8 * 22.2, rel=0.06)


def test_a_dry_run_estimates_and_writes_nothing(model, scene, run, tmp_path):
    (estimate,) = terraflow.predict(model, scene, tmp_path / "map.tif", dry_run=True)
    assert estimate["km2"] == pytest.approx(2.6 * 2.3, rel=0.01)
    assert estimate["bytes_to_read"] == pytest.approx(sum(path.stat().st_size for path in scene.glob("S*/*")), rel=0.01)
    assert 0 < estimate["seconds"] < 60
    status, printed, _ = run("predict", model, scene, "--out", tmp_path / "map.tif", "--dry-run", "--memory", "2GB")
    assert (status, "memory, GB" in printed, snapshot(tmp_path)) == (0, True, {})
    assert run("predict", model, scene, "--out", tmp_path / "map.tif", "--memory", "4")[0] == 2
