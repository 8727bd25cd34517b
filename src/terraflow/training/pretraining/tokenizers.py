"""Give each vocabulary a tokenizer, and a decoder to see its tokens with."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from filelock import FileLock
from rich.markup import escape
from torch import Tensor, nn

from terraflow.data.observations import Observations
from terraflow.errors import UserError
from terraflow.fingerprint import digest, fingerprint
from terraflow.models.foundation import Vocabulary
from terraflow.models.precision import best_device
from terraflow.nn.tokenizer import Painter, Tokenizer, all_codes
from terraflow.progress import progress_bar
from terraflow.staging import staged
from terraflow.training.pretraining.views import clear_patches
from terraflow.training.trainer import rate_at

PATCHES_PER_STEP = 256
PATCHES_AT_ONCE = 4096
LEARNING_RATE = 2e-3
HELD_OUT = 8  # one image in so many


class Codec(nn.Module):
    """Its figures are from images that it was not fitted to."""

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.vocabulary, self.tokenizer = vocabulary, tokenizer
        self.painter = Painter(len(vocabulary.reads.bands), vocabulary.levels)
        self.error = nn.Buffer(torch.zeros(()))  # the share of the variance that is lost
        self.counts = nn.Buffer(torch.zeros(vocabulary.size))  # of each id, in all of the sample

    @torch.no_grad()
    def ids(self, patches: Tensor) -> Tensor:
        parts = patches.split(max(PATCHES_AT_ONCE // patches.shape[1], 1))
        return torch.cat([self.tokenizer.ids(part.to(self.counts.device)).cpu() for part in parts])

    def figures(self) -> dict[str, float]:
        shares = self.counts / self.counts.sum()
        perplexity = torch.special.entr(shares).sum().exp()
        return {"error": float(self.error), "used": int(shares.count_nonzero()), "perplexity": float(perplexity)}


def codec_for(
    name: str, vocabulary: Vocabulary, given: Tokenizer | None, images: Observations, steps: int, store: Path
) -> Codec:
    """Fitted once, and then found in the store. A `given` tokenizer stays as it is."""
    patches = vocabulary.patches(images, np.arange(len(images.values)))
    key = fingerprint(vocabulary.identity, given and checksum(given), digest(patches.numpy()), steps)
    path = store / f"tokenizer-{key}.safetensors"
    torch.manual_seed(0)
    codec = Codec(vocabulary, given or vocabulary.build_tokenizer())
    ours = {key: value for key, value in codec.state_dict().items() if not (given and key.startswith("tokenizer."))}
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _fit(codec, patches, torch.from_numpy(clear_patches(images)), steps, given is not None, name)
            with staged(store) as scratch:
                safetensors.torch.save_file({key: codec.state_dict()[key].cpu() for key in ours}, scratch / path.name)
    try:
        codec.load_state_dict(safetensors.torch.load_file(path), strict=False)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged. Remove it, and it is made again.") from error
    return codec.to(best_device()).eval()


def checksum(module: nn.Module) -> str:
    return digest(*(tensor.cpu().contiguous().numpy() for tensor in module.state_dict().values()))


def _fit(codec: Codec, patches: Tensor, clear: Tensor, steps: int, frozen: bool, name: str) -> None:
    device = best_device()
    codec.to(device)
    codes = all_codes(codec.vocabulary.levels).to(device)
    ids = codec.ids(patches) if frozen else None
    order = torch.randperm(len(patches))
    held_out, training = order[: max(len(order) // HELD_OUT, 1)], order[len(order) // HELD_OUT :]
    optimizer = torch.optim.AdamW((codec.painter if frozen else codec).parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_at(step, steps))
    with progress_bar() as bar:
        for _ in bar.track(range(steps), description=f"Fitting the tokenizer of {escape(name)}"):
            batch = training[torch.randint(len(training), (max(PATCHES_PER_STEP // patches.shape[1], 2),))]
            truth = patches[batch].to(device)
            painted = codec.painter(codec.tokenizer(truth) if ids is None else codes[ids[batch]])
            loss = (painted - truth).square().mean(dim=(2, 3))[clear[batch]].mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
            optimizer.step()
            schedule.step()

    ids = codec.ids(patches) if ids is None else ids
    with torch.no_grad():
        truth = patches[held_out][clear[held_out]].to(device)
        errors = (codec.painter(codes[ids[held_out][clear[held_out]]]) - truth).square().mean()
        codec.error.copy_(errors / truth.var(dim=(0, 2)).mean().clamp(min=1e-6))
        codec.counts.copy_(ids[clear].bincount(minlength=len(codes)))
