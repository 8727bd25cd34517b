"""Run a pixel model on the fastest path that this machine has."""

from copy import deepcopy

import numpy as np

from terraflow.mapping.engine import Portable
from terraflow.models.deciding import Classes
from terraflow.models.folder import PixelModel
from terraflow.models.past import Chain, Past
from terraflow.models.pixel.answers import BATCH, answers, path_scores, with_committees
from terraflow.models.pixel.series import PixelSeries
from terraflow.models.precision import has_bfloat16
from terraflow.settings import MaskSettings

# Pixels times parameters. Less than this is done before OpenVINO would be ready.
WORTH_COMPILING = 2e9
# Packing needs many pixels at once, and PyTorch on a CPU a batch that fits the cache.
LARGE_BATCH = 16_384


class PixelEngine(Portable):
    """OpenVINO for many `pixels` on a CPU; otherwise, or if `exact`, float32 PyTorch. A `mask` adds its class."""

    def __init__(self, model: PixelModel, exact: bool, mask: MaskSettings | None, pixels: int) -> None:
        super().__init__(model, exact, mask, pixels)
        self.config, self.version = model.config, (model.checksum, model.config, exact, mask)
        self.classes = Classes.of(model.config, model.config.calibration.favour)
        if mask and self.classes.codes:
            self.classes = self.classes.with_mask(mask.into)
        self.network, self._committees = deepcopy(model.network).to(self.device), []
        work = pixels * sum(parameter.numel() for parameter in self.network.parameters())
        if not exact and self.device.type == "cpu" and work > WORTH_COMPILING:
            from terraflow.mapping.compiled import CompiledInBatches

            self._committees = [
                CompiledInBatches(committee, ((0, 1),) * 3, f"{model.checksum} {number}", has_bfloat16(self.device))
                for number, committee in enumerate(self.network.committees())
            ]

    def __call__(self, series: PixelSeries, past: Past | Chain, samples: np.ndarray) -> np.ndarray:
        """By output and sample: each class's probability, or the value."""
        result = np.zeros((len(self.classes.codes) or 1, len(samples)), np.float32)
        network = with_committees(self.network, self._committees, self.config)
        batch = LARGE_BATCH if self._committees or self.device.type == "cuda" else BATCH
        scores = path_scores(network, self.config, series, past, samples, self.device, batch)
        result[: scores.shape[2]] = answers(scores, self.config.calibration)
        return result

    def blank(self, masked: np.ndarray) -> np.ndarray:
        """The answers before the network has run: the mask's class, and otherwise NaN."""
        result = np.full((len(self.classes.codes) or 1, len(masked)), np.nan, np.float32)
        if self.classes.masked is not None:
            result[:, masked] = np.eye(len(result))[self.classes.masked, :, None]
        return result
