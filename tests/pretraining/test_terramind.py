import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import terraflow
from terraflow import UserError
from terraflow.models.folder import load_folder
from terraflow.models.terramind.whole import read_foundation
from tests.scenes import chequered, write
from tools import pretraining_parity as parity

CASES = Path(__file__).parents[1] / "models/cases"


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_the_loss_matches_terratorch_on_one_date(size):
    np.testing.assert_allclose(*parity.compare(CASES / f"pretraining-{size}.npz"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("modality", ["S2L2A", "LULC"])
def test_token_ids_match_terratorchs_tokenizer(modality):
    ours, theirs = parity.compare(CASES / f"pretraining-{modality}.npz")
    assert len(set(theirs)) > 40
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("size", ["tiny", "small", "base"])
def test_the_published_key_lists_fill_every_weight(size, real_data, tmp_path):
    keys = real_data.parent / "facts" / f"terramind_{size}_keys.json"
    if not keys.exists():
        pytest.skip("needs TerraMind's key lists beside the real data")
    layout = json.loads(keys.read_text())
    torch.save({key: torch.full((1,), 7.0).expand(shape) for key, shape in layout.items()}, tmp_path / "sevens.pt")
    model = read_foundation(tmp_path / "sevens.pt")
    assert set(model.config.vocabularies) == {"S2L2A", "S1GRD", "S1RTC", "DEM", "NDVI", "LULC"}
    assert all((tensor == 7).all() for tensor in model.state_dict().values())


def test_pretraining_continues_terramind_in_its_vocabulary_and_keeps_what_the_data_lacks(tmp_path):
    state = parity.state_of(CASES / "pretraining-tiny.npz")
    torch.save(state, checkpoint := tmp_path / "TerraMind_v1_tiny.pt")
    chequered(scene := tmp_path / "scene", 32, 64)
    (scene / "S1GRD/2021-05-20.tif").unlink()
    write(scene / "heat/2021-05-05.tif", np.random.default_rng(0).normal(290, 3, (32, 64)).astype("float32"))
    config = {"pretraining": {"tokens": 200, "batch_size": 4, "views": 2, "tokenizer_steps": 2, "learning_rate": 1e-12}}
    with pytest.raises(UserError, match=r"TerraMind_Tokenizer_S2L2A\.pt beside the checkpoint"):
        terraflow.pretrain(scene, tmp_path / "model", init=checkpoint, config=config)

    torch.save(parity.state_of(CASES / "pretraining-S2L2A.npz"), tmp_path / "TerraMind_Tokenizer_S2L2A.pt")
    model = load_folder(terraflow.pretrain(scene, tmp_path / "model", init=checkpoint, config=config))
    assert {name: each.size for name, each in model.config.vocabularies.items()} == parity.VOCABULARIES | {"heat": 1000}
    assert model.own == ["heat"]
    assert model.config.modalities["S2L2A"].mean == (1853.91, 3083.234)
    assert_close(model.network.table("S2L2A").head, state["decoder_embeddings.tok_sen2l2a@224.to_logits.weight"])
    assert_close(model.network.decoder[3].cross_attn.kv.weight, state["decoder.3.cross_attn.kv.weight"])
    before, after = (terraflow.Encoder.from_pretrained(each, ["S1GRD"]) for each in (checkpoint, tmp_path / "model"))
    assert_close(after.state_dict(), before.state_dict())

    del state["decoder.1.query_norm.weight"]
    torch.save(state, tmp_path / "cut.pt")
    with pytest.raises(UserError, match=r"missing: decoder\.1\.query_norm"):
        terraflow.pretrain(scene, tmp_path / "other", init=tmp_path / "cut.pt")
