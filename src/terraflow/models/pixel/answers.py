"""From the network's scores to calibrated answers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from terraflow.models.past import Chain, Past
from terraflow.models.pixel.config import Calibration, PixelConfig
from terraflow.models.pixel.series import PixelSeries, pixel_inputs
from terraflow.nn.packing import encode_packed
from terraflow.nn.pixel import PixelEnsemble, PixelInputs
from terraflow.nn.segmenter import blended

BATCH = 512


@torch.no_grad()
def path_scores(
    network: Callable[[PixelInputs], Tensor],
    config: PixelConfig,
    series: PixelSeries,
    past: Past | Chain,
    samples: np.ndarray,
    device: torch.device,
    batch_size: int = BATCH,
) -> np.ndarray:
    """By path, sample and output."""
    scores = np.zeros((2, len(samples), len(config.classes) or 1), np.float32)
    untrained = config.history.untrained if config.history else ()
    for start in range(0, len(samples), batch_size):
        chosen = samples[start : start + batch_size]
        batch = {name: values.to(device) for name, values in series.take(chosen).items()}
        inputs = pixel_inputs(batch, config.modalities, past[chosen].without(untrained))
        scores[:, start : start + batch_size] = network(inputs).float().cpu()
    return scores


def with_committees(
    network: PixelEnsemble, committees: Sequence[Callable[..., Tensor]], config: PixelConfig
) -> Callable[[PixelInputs], Tensor]:
    """The network, with its sources encoded by these stand-ins if there are any."""

    def scores(inputs: PixelInputs) -> Tensor:
        pairs = zip(committees, inputs.sources, strict=False)
        return network.forward(inputs, [encode_packed(each, steps, config.season.steps) for each, steps in pairs])

    return scores


def calibrated(paths: Tensor, calibration: Calibration) -> Tensor:
    """By sample and output: each class's probability, or the value."""
    scores = blended(paths.unbind(), calibration.blend)
    if not calibration.prior:
        return calibration.mean + calibration.spread * scores
    return (scores + torch.tensor(calibration.prior).log()).softmax(dim=1)


def answers(scores: np.ndarray, calibration: Calibration) -> np.ndarray:
    """By output and sample."""
    return calibrated(torch.from_numpy(scores), calibration).numpy().T
