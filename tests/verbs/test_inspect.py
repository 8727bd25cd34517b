import numpy as np

from tests.scenes import flat, write


def test_the_timeline_shows_when_each_modality_is_clear(tmp_path, run):
    for day, cloudy_rows in {"2021-01-01": 0, "2021-01-11": 2, "2021-01-21": 6, "2021-03-01": 8}.items():
        write(tmp_path / f"NDVI/{day}.tif", flat(0.5))
        write(tmp_path / f"CLM/{day}.tif", np.tile(np.arange(8)[:, None] < cloudy_rows, 8).astype("uint8"))
    write(tmp_path / "radar/2021-01-31.tif", flat(-10))
    status, out, _ = run("inspect", tmp_path)
    timelines = [line.split("|")[1] for line in out.splitlines() if "|" in line]
    marks = [{day: mark for day, mark in enumerate(timeline) if mark != " "} for timeline in timelines]
    assert (status, marks) == (0, [{0: "#", 10: "+", 20: ":", 59: "."}, {30: "#"}])


def test_a_doubt_is_shown_and_the_config_settles_it_without_touching_the_scene(tmp_path, run):
    write(tmp_path / "scene/S1RTC/2021-01-01.tif", flat(0.2, 2))
    assert "to settle first" in run("inspect", tmp_path / "scene")[1]
    (tmp_path / "config.yaml").write_text("data: {S1RTC: {backscatter: amplitude}}")
    assert "to settle first" not in run("inspect", tmp_path / "scene", "--config", tmp_path / "config.yaml")[1]
