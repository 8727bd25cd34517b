"""Each kind of model as one function of plain tensors, and what a caller must know to feed it."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from terraflow.data.observations import DAY_ZERO
from terraflow.models.answers import answers
from terraflow.models.config import Trained
from terraflow.models.folder import Model, PixelModel
from terraflow.models.pixel.answers import calibrated
from terraflow.models.pixel.indices import with_indices
from terraflow.models.pixel.series import MOST_SPREADS, inputs_of
from terraflow.nn.history import FIRST_CLASS, NO_DATA
from terraflow.nn.segmenter import HISTORY
from terraflow.nn.series import Series

STANDARDISED = "(value - mean) / std for each band, in the modality's unit and order of bands"
HISTORY_INPUTS = {
    "history.tokens": f"the latest year first: {NO_DATA} for no data, 1 for masked, or {FIRST_CLASS} plus the position "
    "among history.classes",
    "history.confidence": "0 to 1",
}


class Graph(nn.Module, ABC):
    """Each modality gives its values, its times and what is valid; a history follows."""

    time: str
    preparation: dict[str, str]
    pixels: tuple[int, ...] = ()

    def __init__(self, config: Trained, network: nn.Module) -> None:
        super().__init__()
        self.common, self.network = config, network

    @abstractmethod
    def answer(self, series: dict[str, Series], *history: Tensor) -> Tensor: ...

    def forward(self, *tensors: Tensor) -> Tensor:
        rest, series = iter(tensors), {}
        for name, modality in self.common.modalities.items():
            values, times, valid = next(rest), None if modality.static else next(rest), next(rest)
            series[name] = Series(torch.where(valid[:, :, None], values, 0), times, valid)
        if not self.common.history:
            return self.answer(series)
        tokens, confidence = rest
        for token in self.common.history.untrained:
            tokens = torch.where(tokens == token, NO_DATA, tokens)
        return self.answer(series, tokens, confidence)

    def example(self, batch: int, dates: int) -> dict[str, Tensor]:
        """Random inputs with gaps, by name. Each modality has another number of dates."""
        random, inputs = torch.Generator().manual_seed(dates), {}
        for number, (name, modality) in enumerate(self.common.modalities.items()):
            shape = (batch, 1 if modality.static else dates + number)
            inputs[f"{name}.values"] = torch.randn(*shape, len(modality.bands), *self.pixels, generator=random)
            if not modality.static:
                inputs[f"{name}.{self.time}"] = torch.randint(1, 9, shape, generator=random).cumsum(dim=1)
            seen = torch.rand(*shape, *[1] * len(self.pixels), generator=random) < 0.8
            inputs[f"{name}.valid"] = seen & (torch.rand(*shape, *self.pixels, generator=random) < 0.9)
        if history := self.common.history:
            shape = (batch, history.years)
            inputs["history.tokens"] = torch.randint(
                FIRST_CLASS + len(history.classes), shape + self.pixels, generator=random
            )
            inputs["history.confidence"] = torch.rand(shape + self.pixels, generator=random)
        return inputs

    def description(self) -> dict[str, Any]:
        inputs = self.preparation | (HISTORY_INPUTS if self.common.history else {})
        output = "each class's probability in the order of `classes`, or the value, or the risk"
        return {"inputs": inputs, "output": output} | self.common.model_dump(mode="json", exclude_none=True)


class ImageGraph(Graph):
    time = "days"

    def __init__(self, model: Model) -> None:
        super().__init__(model.config, model.network)
        self.config, self.pixels = model.config, (model.config.window,) * 2
        self.preparation = {
            "<modality>.values": f"[batch, date, band, row, column] at pixel_size metres: {STANDARDISED}. A relative "
            "one takes the window's own mean, and its standard deviation plus 1. A static one has one date",
            "<modality>.days": f"[batch, date] since {DAY_ZERO}, ascending",
            "<modality>.valid": "[batch, date, row, column]: false under clouds, in gaps, and for padding",
        }

    def answer(self, series: dict[str, Series], *history: Tensor) -> Tensor:
        past = {HISTORY: Series(torch.stack([history[0].float(), history[1]], dim=2), None)} if history else {}
        return answers(self.config, self.network(series | past, self.config.selection))


class PixelGraph(Graph):
    time = "steps"

    def __init__(self, model: PixelModel) -> None:
        super().__init__(model.config, model.network)
        self.config = model.config
        self.preparation = {
            "<modality>.values": f"[batch, date, band]: {STANDARDISED}. A static one has one date",
            "<modality>.steps": "[batch, date]: ten-day steps, which begin on the 1st, 11th and 21st of each month, "
            "since 1 January of the map's year, less season.start. Those outside the season are ignored",
            "<modality>.valid": "[batch, date]: false under clouds, in gaps, and for padding",
            "decision": "the class with the largest probability times calibration.favour",
        }

    def answer(self, series: dict[str, Series], *history: Tensor) -> Tensor:
        config, batch = self.config, {}
        for name, (values, steps, valid) in series.items():
            assert valid is not None
            members = (
                valid[:, None]
                if steps is None
                else valid[:, None] & (steps[:, None] == torch.arange(config.season.steps)[:, None])
            )
            means = members.float() @ values.clamp(-MOST_SPREADS, MOST_SPREADS) / members.sum(dim=2, keepdim=True)
            batch[name] = means if steps is None else with_indices(means, name, config.modalities[name])
        blank = torch.zeros_like(values[:, :1, 0])
        paths = self.network(inputs_of(batch, config.modalities, *(history or (blank.long(), blank))))
        return calibrated(paths, config.calibration)
