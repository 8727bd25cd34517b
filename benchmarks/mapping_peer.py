"""TerraTorch's side of `mapping.py`. It runs in its own environment, and maps the scene once for each line of input."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import rasterio
import torch

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
from terratorch.models import EncoderDecoderFactory
from terratorch.tasks.tiled_inference import tiled_inference

MODALITIES = ["S2L2A", "S1GRD"]


def architecture(size, modalities, classes):
    return {
        "backbone": f"terramind_v1_{size}",
        "backbone_pretrained": False,
        "backbone_modalities": modalities,
        "backbone_use_temporal": True,
        "backbone_temporal_pooling": "mean",
        "necks": [
            {"name": "SelectIndices", "indices": [2, 5, 8, 11]},
            {"name": "ReshapeTokensToImage", "remove_cls_token": False},
            {"name": "LearnedInterpolateToPyramidal"},
        ],
        "decoder": "UNetDecoder",
        "decoder_channels": [256, 128, 64, 32] if size == "tiny" else [512, 256, 128, 64],
        "num_classes": classes,
    }


@torch.no_grad()
def map_scene(model, scene, out, bfloat16):
    inputs = {}
    for name in MODALITIES:
        images = []
        for path in sorted((scene / name).iterdir()):
            with rasterio.open(path) as file:
                images.append(file.read(out_dtype="float32"))
                profile = file.profile
        inputs[name] = torch.from_numpy(np.stack(images, axis=1))[None].sub_(1000).div_(1000)

    def forward(window):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return model(window).output.float()

    scores = tiled_inference(forward, inputs, crop=224, stride=192, batch_size=1, verbose=False)
    with rasterio.open(out, "w", **profile | {"count": 1, "dtype": "uint8", "compress": "deflate"}) as file:
        file.write(scores.argmax(dim=1).byte().numpy())


if __name__ == "__main__":
    size, classes, scene, out = sys.argv[1:]
    model = EncoderDecoderFactory().build_model("segmentation", **architecture(size, MODALITIES, int(classes))).eval()
    for line in sys.stdin:
        map_scene(model, Path(scene), out, **json.loads(line))
        print("done", flush=True)
