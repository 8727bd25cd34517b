import subprocess
import sys

import pytest
from matplotlib.image import imread

import terraflow

OFFLINE_DEMO = """
import os, sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network use:", event, arguments, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(refuse_network)
os.environ.pop("CI", None)
os.environ.pop("HF_HUB_OFFLINE")
from terraflow.assessment import baseline
from terraflow.cli import main
baseline.TREES = 5
main()
"""


def test_the_demo_maps_simulated_ground_without_a_network(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE_DEMO, "demo", "--out", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Simulated" in done.stdout
    miou = terraflow.evaluate(tmp_path / "map.tif", tmp_path / "labels-test.tif")["miou"]
    assert miou > 0.6
    assert f"mIoU {miou:.3f}" in done.stdout
    assert imread(tmp_path / "picture.png").std() > 0.1
    rotations = tmp_path / "rotations"
    without, own = (terraflow.evaluate(rotations / f"maps-{name}", rotations / "test") for name in ("none", "own"))
    assert own["crop_f1"] > without["crop_f1"] + 0.02
    assert own["flips"]["spurious"] < without["flips"]["spurious"] / 2
    assert f"own history    {own['mean_f1']:.3f}" in done.stdout


def test_the_demo_leaves_other_work_alone(tmp_path):
    (tmp_path / "scene").mkdir()
    with pytest.raises(terraflow.UserError, match="not from an earlier demo"):
        terraflow.demo(tmp_path)
