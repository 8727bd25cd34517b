"""TerraTorch's side of `finetuning.py`, in its own environment. It prints each epoch's seconds and score."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
import torch

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
from mapping_peer import architecture
from terratorch.tasks import SemanticSegmentationTask

CHANNELS, BATCH, RATE = {"optical": 3, "radar": 1}, 4, 3e-4


def stacked(scenes, pattern):
    """By scene, band, date, row and column."""
    files = [[rasterio.open(path).read(out_dtype="float32") for path in sorted(each.glob(pattern))] for each in scenes]
    return torch.from_numpy(np.array(files)).transpose(1, 2)


def turned(tensor, turn):
    return (tensor.mT if turn & 4 else tensor).flip([axis for axis, bit in ((-2, 1), (-1, 2)) if turn & bit])


def main(folder, every, epochs):
    start, scenes = time.perf_counter(), sorted(Path(folder).iterdir())
    held_out = torch.arange(len(scenes)) % int(every) == 0
    images = {name: stacked(scenes, f"{name}/*.tif") for name in CHANNELS}
    for values in images.values():
        std, mean = torch.std_mean(values[~held_out], dim=(0, 2, 3, 4), keepdim=True)
        values.sub_(mean).div_(std)
    labels, training = stacked(scenes, "labels.tif")[:, 0, 0].long(), (~held_out).nonzero()[:, 0]

    torch.manual_seed(0)
    concatenated = {"backbone_temporal_pooling": "concat", "backbone_temporal_n_timestamps": 2}
    task = SemanticSegmentationTask(
        architecture("tiny", [CHANNELS], 2) | concatenated, "EncoderDecoderFactory", ignore_index=-1
    )
    optimizer = torch.optim.AdamW(task.parameters(), RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, int(epochs))
    for _ in range(int(epochs)):
        task.train()
        for chosen in training[torch.randperm(len(training))].split(BATCH):
            turn = int(torch.randint(8, ()))
            scores = task({name: turned(values[chosen], turn) for name, values in images.items()}).output
            optimizer.zero_grad()
            task.criterion(scores, turned(labels[chosen], turn)).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            batches = ({name: values[part] for name, values in images.items()} for part in held_out.nonzero())
            mapped = torch.cat([task.eval()(batch).output.argmax(dim=1) for batch in batches])
        confusion = torch.bincount((2 * labels[held_out] + mapped).flatten(), minlength=4).view(2, 2)
        iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
        print("epoch", time.perf_counter() - start, float(iou.mean()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
