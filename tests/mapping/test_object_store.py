import os
import shutil
import socket
import subprocess
from pathlib import Path

import boto3
import numpy as np
import pytest
from botocore.config import Config

import terraflow
from terraflow import UserError
from terraflow.mapping.journal import Journal
from terraflow.verbs.arguments import as_history
from tests.scenes import read


@pytest.fixture(scope="module")
def s3(tmp_path_factory, scene, model):
    """A MinIO server on loopback, whose bucket `farm` holds the scene and the model."""
    if not shutil.which("minio"):
        pytest.skip("needs the minio server on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        address, console = (f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second))
    variables = {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_AUTODETECT_EC2": "NO",
    }
    variables |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"), "dummy")
    variables |= dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"), "dummy-secret")
    variables |= {
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "AWS_DEFAULT_REGION": "us-east-1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    home = tmp_path_factory.mktemp("minio")
    command = [
        "minio",
        "server",
        home / "data",
        "--certs-dir",
        home,
        "--quiet",
        "--address",
        address,
        "--console-address",
        console,
    ]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command, env=os.environ | variables) as server:
        try:
            for name, value in variables.items():
                patch.setenv(name, value)
            client = boto3.Session().client("s3", config=Config(retries={"max_attempts": 8}))
            client.create_bucket(Bucket="farm")
            for prefix, folder in (("scenes/north", scene), ("model", model)):
                for path in filter(Path.is_file, folder.rglob("*")):
                    client.upload_file(str(path), "farm", f"{prefix}/{path.relative_to(folder)}")
            yield client
        finally:
            server.kill()


def keys(s3, prefix):
    return [each["Key"] for each in s3.list_objects_v2(Bucket="farm", Prefix=prefix).get("Contents", ())]


def test_a_scene_is_mapped_from_and_to_a_bucket_without_being_downloaded(s3, whole, run, tmp_path):
    status, printed, _ = run(
        "predict", "s3://farm/model", "s3://farm/scenes/*", "--out", "s3://farm/maps", "--probabilities"
    )
    assert (status, printed) == (0, "s3://farm/maps/north.tif\n")
    s3.download_file("farm", "maps/north.probabilities.tif", str(tmp_path / "copy.tif"))
    assert np.array_equal(read(tmp_path / "copy.tif"), whole)
    assert max(path.stat().st_size for path in Path(os.environ["TERRAFLOW_CACHE"], "s3").rglob("*.tif")) < 200
    assert terraflow.evaluate("s3://farm/maps/north.tif", "s3://farm/scenes/north/labels.tif")["accuracy"] > 0.9

    terraflow.predict("s3://farm/model", "s3://farm/scenes/north", "s3://farm/maps/north.tif")
    assert keys(s3, "maps") == ["maps/north.confidence.tif", "maps/north.tif"]


def test_only_the_maps_own_objects_are_touched_and_a_replaced_input_stops_it(s3, scene, model, monkeypatch):
    for key in ("mixed/dem.tif", "moving/S1GRD/2021-05-20.tif"):
        s3.upload_file(str(scene / "S1GRD/2021-05-20.tif"), "farm", key)
    add = Journal.add

    def meanwhile(action):
        monkeypatch.setattr(
            Journal, "add", lambda self, index, sums: (index == (1, 0) and action(), add(self, index, sums))
        )

    meanwhile(lambda: next(Path(os.environ["TERRAFLOW_CACHE"]).rglob("mixed/dem.tif")).unlink())
    terraflow.predict(model, scene, "s3://farm/mixed")
    assert keys(s3, "mixed") == ["mixed/dem.tif", "mixed/scene.confidence.tif", "mixed/scene.tif"]

    altered = (scene / "S1GRD/2021-05-20.tif").read_bytes() + b"more"
    meanwhile(lambda: s3.put_object(Bucket="farm", Key="moving/S1GRD/2021-05-20.tif", Body=altered))
    with pytest.raises(UserError, match="changed while it was made"):
        terraflow.predict(model, "s3://farm/moving", "s3://farm/moved.tif")
    assert not keys(s3, "moved")


def test_history_in_a_bucket_has_all_its_years(s3, scene):
    for year in (2019, 2020):
        s3.upload_file(str(scene / "labels.tif"), "farm", f"past/crops.{year}.tif")
    for address in ("past", "past/crops.tif", "past/crops*.tif"):
        assert as_history(f"s3://farm/{address}").years == [2019, 2020]


def test_changes_in_the_bucket_are_seen(s3, scene):
    def modalities():
        return list(terraflow.inspect("s3://farm/changing")["scenes"][0]["modalities"])

    for name in ("S1GRD/2021-05-20.tif", "S2L2A/2021-05-01.tif"):
        s3.upload_file(str(scene / name), "farm", f"changing/{name}")
    assert modalities() == ["S1GRD", "S2L2A"]
    s3.delete_object(Bucket="farm", Key="changing/S1GRD/2021-05-20.tif")
    assert modalities() == ["S2L2A"]
    s3.put_object(Bucket="farm", Key="changing/S2L2A/2021-05-01.tif", Body=b"no raster")
    with pytest.raises(UserError, match=r"s3://farm/changing/S2L2A/2021-05-01\.tif can't be read"):
        modalities()


def test_mistakes_are_named_and_replace_nothing(s3, model, scene, monkeypatch):
    before = keys(s3, "")
    with pytest.raises(UserError, match="terraflow did not write"):
        terraflow.predict(model, scene, "s3://farm/scenes/north/labels.tif")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="can't be read"):  # noqa: PT012
        patch.setenv("AWS_NO_SIGN_REQUEST", "YES")
        terraflow.predict(model, scene, "s3://farm/scenes/north/labels.tif")
    with pytest.raises(UserError, match="s3://farm/scenes/nor does not exist"):
        terraflow.inspect("s3://farm/scenes/nor")
    with pytest.raises(UserError, match="NoSuchBucket"):
        terraflow.predict(model, scene, "s3://barn/map.tif")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
    with pytest.raises(UserError, match="credentials") as refusal:
        terraflow.inspect("s3://farm/scenes/north")
    assert "another-secret" not in str(refusal.value)
    assert keys(s3, "") == before
