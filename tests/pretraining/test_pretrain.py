import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import terraflow
from terraflow.data.corpus import corpus_of
from terraflow.data.grid import overlap
from terraflow.models.config import Trained
from terraflow.models.folder import load_folder, load_model
from terraflow.models.preparation import prepare as prepare_windows
from terraflow.nn.predictor import modality_loss
from terraflow.settings import PretrainingSettings
from terraflow.training.pretraining.preparing import prepare
from terraflow.training.pretraining.stream import Stream
from tests.scenes import WEST, chequered, scene_at, snapshot, write


@pytest.fixture(scope="module")
def job(quick, tmp_path_factory):
    """Three dates with a hole, radar on its own day, terrain and classes."""
    folder, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    labels = chequered(folder / "scene", 128, 128)
    holed = random.integers(500, 2000, (2, 128, 128), "uint16")
    holed[:, 20:70, 20:70] = 0
    write(folder / "scene/S2L2A/2021-07-30.tif", holed, bands=("B04", "B08"))
    write(folder / "scene/DEM.tif", random.normal(300, 20, (128, 128)).astype("float32"))
    write(folder / "scene/LULC/2021-06-01.tif", labels + 10)
    settings = PretrainingSettings(**quick(window=64, tokenizer_steps=150)["pretraining"])
    return prepare(corpus_of([scene_at(folder / "scene")], 64, 64), None, settings, folder / "tokens", True, 0)


def test_stored_ids_are_the_tokenizers_for_the_very_view_that_is_drawn(job):
    assert job.codecs["LULC"].vocabulary.reads.bands == ("10", "17")
    for draw in Stream(job.training, job.drawer, 8, [0]).draws(0):
        for row, name in enumerate(job.drawer.modalities):
            codec, steps = job.codecs[name], draw.images[row] >= 0
            ids = codec.ids(codec.vocabulary.patches(draw.window[name], draw.images[row, steps])).numpy()
            clear = draw.ids[row, steps] >= 0
            assert (ids == draw.ids[row, steps])[clear].mean() > 0.9


def test_a_tokenizer_keeps_most_of_what_can_be_kept(job):
    figures = job.codecs["S1GRD"].figures()
    assert figures["error"] < 0.5
    assert 1.5 < figures["perplexity"] <= figures["used"] <= 1000


def test_chosen_patches_are_embedded_as_fine_tuning_embeds_them(job):
    embedding, row = job.model.network.backbone.embedding("S2L2A"), list(job.drawer.modalities).index("S2L2A")
    for draw in Stream(job.training, job.drawer, 8, [0]).draws(0):
        layer, picked = draw.window["S2L2A"], job.drawer.batch([draw]).pixels["S2L2A"]
        series = prepare_windows([{"S2L2A": layer}], Trained(modalities=job.drawer.modalities, classes=(), colours={}))[
            "S2L2A"
        ]
        whole = embedding(series)[0] - embedding(series._replace(values=0 * series.values))[0]
        steps, patches = draw.inputs[0, row].nonzero()
        assert_close(embedding.content(picked.content), whole[draw.images[row, steps], patches], atol=1e-4, rtol=0)


def test_radar_keeps_its_date_and_terrain_takes_the_median(job):
    draw = Stream(job.training, job.drawer, 1, [0]).draws(0)[0]
    days = {name: draw.days[row, draw.images[row] >= 0].tolist() for row, name in enumerate(job.drawer.modalities)}
    assert days == {"DEM": [31], "LULC": [31], "S1GRD": [19], "S2L2A": [0, 40, 90]}


def test_scores_depend_on_gaps_and_not_on_the_origin_of_time_or_on_other_samples(job):
    draws = Stream(job.training, job.drawer, 4, [0]).draws(0)
    network, batch = job.model.network, job.drawer.batch(draws)
    scores = network(batch)
    moved = batch._replace(input_days=batch.input_days + 50, target_days=batch.target_days + 50)
    assert_close(network(moved), scores, atol=1e-3, rtol=0)
    assert modality_loss(network(batch._replace(target_days=batch.target_days + 9)), batch) != modality_loss(
        scores, batch
    )
    alone = [network(job.drawer.batch([draw])) for draw in draws]
    assert_close({name: torch.cat([each[name] for each in alone]) for name in scores}, scores, atol=1e-4, rtol=0)


def test_a_batch_depends_on_its_number_alone_and_an_epoch_reads_every_place(job, monkeypatch):
    monkeypatch.setattr("terraflow.training.pretraining.stream.ROUND_BYTES", job.corpus.place_bytes)
    stream, places = Stream(job.training, job.drawer, 1, [0], lanes=3), set()
    for number in range(12):
        assert_close(stream[number][0], Stream(job.training, job.drawer, 1, [0], lanes=3)[number][0])
        assert len(stream._read) == 1
        places |= stream._read.keys()
    assert len(places) == len(job.training.units)


@pytest.mark.parametrize("shift", [0, 130])
def test_ground_that_validates_trains_in_no_scene(tmp_path, shift):
    for year in range(3):
        chequered(tmp_path / str(year), 128, 128, west=WEST + shift * year)
    corpus = corpus_of([scene_at(folder) for folder in sorted(tmp_path.iterdir())], None, 64)
    training, validation = (
        [grid for shard in side for grid in shard.grids] for side in (corpus.training, corpus.validation)
    )
    assert len(training) > len(validation) > 0
    assert not any(overlap(first, second) for first in training for second in validation)


def test_train_starts_from_it_with_its_statistics_and_window(pretrained, tmp_path):
    chequered(tmp_path / "scene", seed=5)
    config = {"learning_rate": 1e-12, "batch_size": 2}
    tuned = load_model(
        terraflow.train(tmp_path / "scene", "labels.tif", tmp_path / "m", init=pretrained, epochs=1, config=config)
    )
    source = load_folder(pretrained)
    assert tuned.config.window == source.config.window == 32
    assert tuned.config.modalities["S1GRD"].statistics == source.config.modalities["S1GRD"].statistics
    assert_close(tuned.network.backbone.state_dict(), source.network.backbone.state_dict())
    assert "data:image/png;base64," in (pretrained / "report.html").read_text()


def test_pretraining_goes_on_from_its_own_model_in_the_same_vocabulary(pretrained, quick, tmp_path):
    chequered(tmp_path / "scene", seed=5)
    config = quick(tokens=50, learning_rate=1e-12, workers=1)
    after = load_folder(
        terraflow.pretrain(tmp_path / "scene", tmp_path / "m", init=pretrained, masking="consistent", config=config)
    )
    assert_close(after.state_dict(), load_folder(pretrained).state_dict())


def test_mistakes_get_one_message_and_damage_nothing(scene, pretrained, model, run, tmp_path):
    single = shutil.copytree(scene, tmp_path / "single")
    (single / "S2L2A/2021-05-01.tif").unlink()
    (quick := tmp_path / "quick.yaml").write_text("pretraining: {tokenizer_steps: 1, views: 1}")
    (odd := tmp_path / "odd.yaml").write_text("pretraining: {nodes: 2}")
    before, fresh = [snapshot(pretrained), snapshot(model)], ["--out", tmp_path / "new", "--init", "none"]
    for arguments, message in [
        (["predict", pretrained, scene, "--out", tmp_path / "map.tif"], "has seen no labels"),
        (["train", scene, "--labels", "labels.tif", "--init", pretrained, "--out", pretrained], "holds a pretrained"),
        (["pretrain", scene, "--out", model, "--init", "none"], "holds a trained model"),
        (["pretrain", scene, "--out", tmp_path / "new", "--init", model], "has no decoder of tokens"),
        (["pretrain", scene, "--out", tmp_path / "new"], "--init none"),
        (["pretrain", scene, *fresh, "--masking", "mae"], "'tds', 'random'"),
        (["pretrain", scene, *fresh, "--config", odd], "torchrun or srun"),
        (["pretrain", single, *fresh, "--config", quick], "--masking random"),
    ]:
        status, _, error = run(*arguments)
        assert (status, message in error) == (2, True), error
    assert before == [snapshot(pretrained), snapshot(model)]
