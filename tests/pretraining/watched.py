"""The command line, in a process that also writes down the places that it trained on and the weights it ended with."""

import json
import os
from pathlib import Path

from terraflow import cli
from terraflow.training.pretraining.learner import Pretraining
from terraflow.training.pretraining.tokenizers import checksum


def write_down(module):
    stream = module.trainer.train_dataloader.dataset
    places = [f"{stream.places.shards[shard].path.name}/{place}" for shard, place in stream._read]
    content = {"places": places, "weights": checksum(module.network)}
    Path(os.environ["NOTES"], f"{module.global_rank}.json").write_text(json.dumps(content))


if __name__ == "__main__":
    Pretraining.on_train_end = write_down
    cli.main()
