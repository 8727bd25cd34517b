"""The manual's `sh` and `python` blocks and the docstrings' examples run, with short trainings."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
import typer
from rasterio.features import shapes

import terraflow
from terraflow import cli
from tests.pixel import fields
from tests.scenes import chequered, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT = {
    "train": "{most_steps_per_epoch: 2, batch_size: 2, pixel: {folds: 2}}",
    "pretrain": "pretraining: {tokens: 100, batch_size: 2, views: 1, tokenizer_steps: 1}",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def polygons(path, **columns):
    with rasterio.open(path) as file:
        found = shapes(file.read(1), transform=file.transform)
        features = [{"geometry": outline, "properties": {"label": int(code), **columns}} for outline, code in found]
        return gpd.GeoDataFrame.from_features(features, file.crs)


@pytest.fixture(scope="module")
def files(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    labels = chequered(folder / "scene")
    crops = pd.concat(polygons(path, year=int(path.stem)) for path in fields.scene(folder / "farms").glob("labels/*"))
    for suffix in ("", "-test"):
        polygons(folder / "scene/labels.tif").to_file(folder / f"fields{suffix}.gpkg")
        crops[crops["year"] < 2022].to_file(folder / f"crops{suffix}.gpkg")
        write(folder / f"flooded{suffix}.tif", labels)
    write(folder / "biomass.tif", labels * np.float32(1.5))
    fields.table(years=[2020]).rename(columns={"label": "crop"}).to_parquet(folder / "samples.parquet")
    fields.table(years=[2021]).drop(columns="label").to_parquet(folder / "new.parquet")
    terraflow.train(folder / "samples.parquet", "crop", folder / "crop-model", epochs=1, config=fields.QUICK)
    terraflow.predict(shutil.copytree(model, folder / "model"), folder / "scene", folder / "map.tif")
    return folder


@pytest.fixture
def _inside(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))


def label_the_points(path):
    is_table = path.endswith(".csv")
    points = pd.read_csv(path) if is_table else gpd.read_file(path)
    places = gpd.GeoSeries.from_xy(points["lon"], points["lat"], crs=4326) if is_table else points.geometry
    with rasterio.open("scene/labels.tif") as file:
        points["label"] = [code for (code,) in file.sample(places.to_crs(file.crs).get_coordinates().to_numpy())]
    points.to_csv(path, index=False) if is_table else points.to_file(path)


@pytest.mark.usefixtures("_inside")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, run):
    for line in "".join(blocks(page, "sh")).splitlines():
        if not (words := shlex.split(line, comments=True)[1:]):
            continue
        if words[0] in SHORT:
            Path("short.yaml").write_text(SHORT[words[0]])
            words += ["--config", "short.yaml", *["--epochs", 1] * (words[0] == "train")]
            words += ["--init", "none"] * ("--init" not in words)
        status, out, error = run(*words)
        assert status == 0, (line, error)
        assert "probability sample" not in out
        if words[0] == "sample":
            label_the_points(out.strip())
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_encoders_example_runs_with_random_weights():
    (code,) = blocks(ROOT / "docs/encoder.md", "python")
    code = code.replace('.from_pretrained("TerraMind_v1_tiny.pt",', '("tiny",')
    exec(code, names := {})
    assert f"# {list(names['layers'][-1].shape)}" in code


@pytest.mark.usefixtures("_inside")
@pytest.mark.parametrize("name", ["inspect", "train", "predict", "evaluate", "sample", "embed", "export", "Encoder"])
def test_a_docstrings_example_runs(name):
    (example, *_) = doctest.DocTestFinder().find(
        getattr(terraflow, name), globs={"terraflow": terraflow, "torch": torch}
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_links_and_named_files_exist(page):
    text, commands = page.read_text(), typer.main.get_command(cli.app).commands
    for verb, rest in re.findall(r"^terraflow (\w+)(.*(?:\n {8,}.*)*)", text, re.MULTILINE):
        known = (
            {option for parameter in commands[verb].params for option in parameter.opts} if verb in commands else set()
        )
        assert set(re.findall(r"--[a-z-]+", rest.partition("#")[0])) <= known
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        path = page.parent / (target or page.name)
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        assert name.startswith("custom_") or any(
            (ROOT / base / name).exists() for base in ("", "src/terraflow", "tests")
        )
