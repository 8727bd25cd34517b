"""Run a pixel model on the fastest path that this machine has."""

import numpy as np
import torch
from torch import nn

from terraflow.mapping.engine import compiled
from terraflow.models.deciding import Classes
from terraflow.models.folder import PixelModel
from terraflow.models.pixel.answers import answers, path_scores
from terraflow.models.pixel.past import Chain, Past
from terraflow.models.pixel.series import PixelSeries
from terraflow.models.precision import best_device
from terraflow.nn.pixel import PixelInputs, flattened
from terraflow.settings import MaskSettings


class PixelEngine:
    """OpenVINO on a CPU; on a GPU, or if `exact`, float32 PyTorch. A `mask` adds its class."""

    def __init__(self, model: PixelModel, exact: bool, mask: MaskSettings | None) -> None:
        self.config, self.device, self.version = (
            model.config,
            best_device(),
            (model.checksum, model.config, exact, mask),
        )
        self.classes = Classes.of(model.config, model.config.calibration.favour)
        if mask and self.classes.codes:
            self.classes = self.classes.with_mask(mask.into)
        self.network: nn.Module = model.network.to(self.device)
        if not exact and self.device.type == "cpu":
            # The batch axis of every input, and the token axis of each source's.
            free_axes = ((0,),) * 3 + ((0, 1), (0, 1), (0, 1), (0,)) * len(self.config.dated)
            self.network = compiled(self.network, free_axes, model.checksum)

    def __call__(self, series: PixelSeries, past: Past | Chain, samples: np.ndarray) -> np.ndarray:
        """By output and sample: each class's probability, or the value."""
        result = np.zeros((len(self.classes.codes) or 1, len(samples)), np.float32)
        scores = path_scores(self._scores, self.config, series, past, samples, self.device)
        result[: scores.shape[2]] = answers(scores, self.config.calibration)
        return result

    def blank(self, masked: np.ndarray) -> np.ndarray:
        """The answers before the network has run: the mask's class, and otherwise NaN."""
        result = np.full((len(self.classes.codes) or 1, len(masked)), np.nan, np.float32)
        if self.classes.masked is not None:
            result[:, masked] = np.eye(len(result))[self.classes.masked, :, None]
        return result

    def _scores(self, inputs: PixelInputs) -> torch.Tensor:
        return torch.as_tensor(self.network(*flattened(inputs)))
