"""Pretraining's tokens a second, inputs plus targets, on simulated shards in both of SSL4EO-S12's packagings.

On a CPU it times the loader alone, on one core. On a GPU it also times training with the loader, as a user runs it.
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import torch
from lightning.pytorch import Callback

import terraflow
from benchmarks.simulated_archives import write_ssl4eo
from benchmarks.timing import processor
from terraflow.datasets.ssl4eo import open_ssl4eo
from terraflow.settings import PretrainingSettings
from terraflow.training.pretraining.learner import Pretraining
from terraflow.training.pretraining.preparing import prepare
from terraflow.training.pretraining.stream import Stream

FOLDERS = {
    "tar": ("S2L2A", "S2L1C", "S2RGB", "S1GRD", "DEM", "LULC"),
    "zarr": ("S2L2A", "S2L1C", "S2RGB", "S1GRD"),
}
BATCH = 64


def settings(root, **others):
    return {"token_store": root / "tokens", "tokenizer_steps": 10, "device_batch_size": BATCH} | others


def loader(root):
    """Each pass is a new stream, so that every place is read and decoded for it."""
    own = PretrainingSettings(**settings(root))
    job = prepare(open_ssl4eo(root, None, 224), None, own, own.token_store, exact=False, seed=0)
    for seed in range(3):
        job.validation.shards[0].shard[0]  # pushes the last Zarr file out of memory
        stream, start, cpu = Stream(job.training, job.drawer, BATCH, [seed]), time.perf_counter(), time.process_time()
        tokens = sum(stream[number][0].token_count() for number in range(stream.batches_per_round))
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"{root.name} loader: {tokens / seconds:,.0f} tokens/s, {tokens / cpu:,.0f} per second of CPU time")


class Stopwatch(Callback):
    """From the second epoch on, with validation and checkpoints left out."""

    seconds = tokens = 0

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        now = time.perf_counter()
        if trainer.current_epoch and index:
            self.seconds, self.tokens = self.seconds + now - self.last, self.tokens + batch[0].token_count()
        self.last = now


def training(root, size, tokens, compiled):
    """Vocabularies are as large as TerraMind's."""
    watch = Stopwatch()
    with (
        mock.patch.object(Pretraining, "configure_callbacks", return_value=watch),
        mock.patch("terraflow.training.pretraining.survey.OWN_LEVELS", (8, 8, 8, 6, 5)),
    ):
        config = {"pretraining": settings(root, tokens=tokens, compile=compiled)}
        terraflow.pretrain(root, root / size, model=size, init="none", config=config)
    print(f"{root.name}, {size}, compile {compiled}: {watch.tokens / watch.seconds:,.0f} tokens/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/pretraining-speed"))
    parser.add_argument("--packagings", nargs="+", default=list(FOLDERS), choices=FOLDERS)
    parser.add_argument("--sizes", nargs="*", default=["tiny", "base"] if torch.cuda.is_available() else [])
    parser.add_argument("--tokens", type=int, default=40_000_000)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else processor())
    for packaging in arguments.packagings:
        if not (root := arguments.out / packaging).exists():
            # Far more than a round holds, where training is timed.
            write_ssl4eo(root, packaging, FOLDERS[packaging], {"train": 8 if arguments.sizes else 1}, places=64)
            write_ssl4eo(root, packaging, FOLDERS[packaging], {"val": 1}, places=2)
        loader(root)
        for size in arguments.sizes:
            training(root, size, arguments.tokens, arguments.compile)
