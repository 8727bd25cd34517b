"""What a network says of the pixels that were held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from terraflow.data.labels.index import CELL
from terraflow.errors import UserError

if TYPE_CHECKING:
    from jaxtyping import Float

MOST_NUMBERS = 2**21  # of each path


@dataclass(frozen=True)
class HeldOut:
    paths: Float[Tensor, "path pixel output"]
    targets: Float[Tensor, " pixel"]
    cells: int  # that they lie in: neighbouring pixels are no separate evidence

    @staticmethod
    def step(count: int, most: int = MOST_NUMBERS) -> int:
        """That leaves about `most`. It is odd, so that it does not keep to some columns of a window."""
        return 1 + 2 * (count // (2 * most))

    @classmethod
    def of(cls, paths: Sequence[Tensor], targets: Float[Tensor, "batch row column"], step: int) -> HeldOut:
        """Of one batch of windows."""
        labelled = ~targets.isnan()
        cells = int(labelled.unflatten(2, (-1, CELL)).unflatten(1, (-1, CELL)).any(dim=(2, 4)).sum())
        places = labelled.nonzero()[::step].unbind(dim=1)
        scores = torch.stack([each.movedim(1, 3)[places] for each in paths])
        return cls(scores.float().cpu(), targets[places].cpu(), cells)

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        if not (cells := sum(part.cells for part in parts)):
            raise UserError("No label held out for validation was ever seen clear. Check the cloud masks and nodata.")
        return cls(torch.cat([part.paths for part in parts], 1), torch.cat([part.targets for part in parts]), cells)

    def thinned(self, most: int) -> HeldOut:
        step = self.step(len(self.targets), most)
        return HeldOut(self.paths[:, ::step], self.targets[::step], self.cells)
