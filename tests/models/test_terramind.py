import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import terraflow
from terraflow import Encoder, Series, UserError
from terraflow.models.folder import load_model
from terraflow.nn.embedding import position_table
from tests.scenes import chequered, flat, write
from tools import parity

CASES = Path(__file__).parent / "cases"
S2 = "encoder_embeddings.untok_sen2l2a@224."


@pytest.fixture(scope="module")
def state():
    """Random weights under TerraTorch's own keys, and some of those that only pretraining uses."""
    layout = json.loads(str(np.load(CASES / "tiny.npz")["layout"]))
    others = ["mask_token", "decoder.0.norm1.weight", "decoder_norm.bias", "encoder_embeddings.coords.mod_emb"]
    return parity.random_state(layout | {key: [192] for key in others})


@pytest.fixture(scope="module")
def checkpoint(state, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "TerraMind_v1_tiny.pt"
    torch.save(state, path)
    return path


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_every_layer_matches_terratorch_on_one_date(size):
    assert parity.worst_error(CASES / f"{size}.npz") < 1e-4


def test_the_position_table_is_terraminds():
    rates = 10_000 ** (-np.arange(48) / 48)
    expected = np.concatenate([np.sin(3 * rates), np.cos(3 * rates), np.sin(11 * rates), np.cos(11 * rates)])
    np.testing.assert_allclose(position_table(192)[:, 3, 11], expected, atol=1e-5)


@pytest.mark.parametrize("size", ["tiny", "small", "base", "large"])
def test_the_published_key_lists_load(size, real_data, tmp_path):
    keys = real_data.parent / "facts" / f"terramind_{size}_keys.json"
    if not keys.exists():
        pytest.skip("needs TerraMind's key lists beside the real data")
    layout = json.loads(keys.read_text())
    torch.save({key: torch.ones(1).expand(shape) for key, shape in layout.items()}, tmp_path / "ones.pt")
    encoder = Encoder.from_pretrained(tmp_path / "ones.pt", ["S2L2A", "S2L1C", "RGB", "S1GRD", "S1RTC", "DEM"])
    assert all((tensor == 1).all() for tensor in encoder.state_dict().values())


def test_a_subset_of_bands_equals_feeding_the_others_their_mean(checkpoint):
    values, days = torch.zeros(1, 1, 12, 32, 32), torch.zeros(1, 1)
    values[:, :, [7, 1]] = torch.randn(1, 1, 2, 32, 32)
    whole = Encoder.from_pretrained(checkpoint, ["S2L2A"])
    subset = Encoder.from_pretrained(checkpoint, {"S2L2A": ["nir", "B2"]})
    assert_close(
        subset({"S2L2A": Series(values[:, :, [7, 1]], days)}), whole({"S2L2A": Series(values, days)}), atol=1e-4, rtol=0
    )
    assert subset.statistics == {"S2L2A": {"B08": (3083.234, 1871.918), "B02": (1503.317, 2141.107)}}


def test_a_new_modality_gets_its_own_embedding_beside_the_loaded_blocks(checkpoint, state):
    encoder = Encoder.from_pretrained(checkpoint, {"S2L2A": None, "planet": 4})
    assert encoder({"planet": Series(torch.randn(1, 2, 4, 32, 32), torch.tensor([[0, 5]]))})[-1].shape == (1, 8, 192)
    assert torch.equal(encoder.transformer.blocks[7].mlp.fc1.weight, state["encoder.7.mlp.fc1.weight"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("encoder.3.attn.qkv.bias"), r"missing: encoder\.3\.attn\.qkv\.bias"),
        (lambda state: state.pop(f"{S2}mod_emb"), "missing: .*mod_emb"),
        (lambda state: [state.pop(key) for key in list(state) if key.startswith(S2)], "no embedding for S2L2A"),
        (lambda state: state.update({"encoder.12.norm1.weight": torch.ones(192)}), r"unexpected: encoder\.12"),
        (lambda state: state.update({f"{S2}proj.weight": torch.ones(192, 256)}), "of another shape"),
        (lambda state: state.update(epoch=3), "not a plain dictionary"),
        (lambda state: state.clear(), "no encoder_norm.weight"),
    ],
)
def test_a_key_that_does_not_match_is_an_error(state, tmp_path, change, message):
    changed = dict(state)
    change(changed)
    torch.save(changed, tmp_path / "changed.pt")
    with pytest.raises(UserError, match=message):
        Encoder.from_pretrained(tmp_path / "changed.pt", ["S2L2A"])


def test_a_truncated_checkpoint_is_named(checkpoint, tmp_path):
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:100_000])
    with pytest.raises(UserError, match=r"cut\.pt is truncated"):
        Encoder.from_pretrained(tmp_path / "cut.pt", ["S2L2A"])


def test_training_starts_from_the_weights_and_standardises_as_they_expect(checkpoint, state, tmp_path):
    chequered(tmp_path / "scene")
    write(tmp_path / "scene/heat/2021-05-05.tif", flat(290, side=96))
    settings = {"learning_rate": 1e-12, "batch_size": 2}
    terraflow.train(tmp_path / "scene", "labels.tif", tmp_path / "first", init=checkpoint, epochs=1, config=settings)
    terraflow.train(
        tmp_path / "scene", "labels.tif", tmp_path / "second", init=tmp_path / "first", epochs=1, config=settings
    )
    for model in (load_model(tmp_path / "first"), load_model(tmp_path / "second")):
        assert model.config.modalities["S2L2A"].mean == (1853.91, 3083.234)
        assert model.config.modalities["S1GRD"].std == (5.195, 5.890)
        assert model.config.modalities["heat"].mean == (290,)
        assert_close(model.network.backbone.transformer.blocks[0].attn.qkv.weight, state["encoder.0.attn.qkv.weight"])
    with pytest.raises(UserError, match="--model tiny"):
        terraflow.train(tmp_path / "scene", "labels.tif", tmp_path / "third", init=checkpoint, model="base")


def test_a_hub_name_fetches_the_published_file_and_a_refusal_names_the_ways_out(checkpoint, tmp_path):
    content = checkpoint.read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            known = self.path == "/ibm-esa-geospatial/TerraMind-1.0-tiny/resolve/main/TerraMind_v1_tiny.pt"
            self.send_response(200 if known else 403)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", '"abc"')
            self.send_header("Content-Length", str(len(content) * known))
            self.end_headers()
            return known

        def do_GET(self):
            self.wfile.write(content * self.do_HEAD())

    def python(*arguments):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hub")}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    chequered(tmp_path / "scene")
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        code = "import terraflow; print(terraflow.Encoder.from_pretrained('terramind_v1_tiny', ['DEM']).statistics)"
        fetched = python("-c", code)
        options = ["--labels", "labels.tif", "--model", "small", "--out", tmp_path / "model"]
        refused = python("-m", "terraflow", "train", tmp_path / "scene", *options)
        hub.shutdown()
    assert "670.665" in fetched.stdout, fetched.stderr
    assert refused.returncode == 2
    assert "--init PATH" in refused.stderr
    assert "--init none" in refused.stderr
    assert not (tmp_path / "model").exists()
