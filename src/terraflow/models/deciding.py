"""The classes of a map, and how probabilities become one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from terraflow.data.archive import MASK_CODES, MASKED
from terraflow.data.colours import Colours
from terraflow.errors import UserError, listing
from terraflow.models.config import Trained

MASK_COLOUR = (200, 200, 200)


@dataclass(frozen=True)
class Classes:
    codes: tuple[int, ...]
    legend: dict[int, str]
    colours: Colours = field(default_factory=dict)
    favour: tuple[float, ...] = ()  # a factor on each class's probability when choosing; none means all alike
    masked: int | None = None  # the position of the class that masked places get

    @classmethod
    def of(cls, config: Trained, favour: Sequence[float] = ()) -> "Classes":
        return cls(config.classes, config.legend, config.colours, tuple(favour))

    @property
    def names(self) -> list[str]:
        return [self.legend.get(code, str(code)) for code in self.codes]

    def position(self, name: str, setting: str) -> int:
        folded = [each.casefold() for each in self.names]
        if name.casefold() not in folded:
            raise UserError(
                f"`{setting}` names the class {name}, and the classes are {listing(self.names, 30)}. Correct it."
            )
        return folded.index(name.casefold())

    def with_class(self, name: str, colour: tuple[int, int, int], code: int | None = None) -> "Classes":
        code = max(self.codes) + 1 if code is None or code in self.codes or self.legend else code
        legend, favour = self.legend and self.legend | {code: name}, self.favour and (*self.favour, 1.0)
        return replace(
            self, codes=(*self.codes, code), legend=legend, colours=self.colours | {code: colour}, favour=favour
        )

    def with_mask(self, into: str | None) -> "Classes":
        """Masked places are folded into a class, or get one of their own."""
        if into or MASKED in self.names:
            return replace(self, masked=self.position(into or MASKED, "mask: into"))
        code = next((code for code in MASK_CODES if code > max(self.codes)), None)
        return replace(self.with_class(MASKED, MASK_COLOUR, code), masked=len(self.codes))

    def decide(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position of the chosen class, and its probability in percent. Classes are on the first axis."""
        chosen = (probabilities.T * np.array(self.favour or 1, np.float32)).T.argmax(axis=0)
        return chosen, np.rint(100 * np.take_along_axis(probabilities, chosen[None], axis=0)[0])


def disaster_among(codes: Sequence[int], legend: dict[int, str], stated: str | None, where: object) -> int:
    """The class whose risk is mapped. Every other one, permanent water too, counts as spared."""
    classes = Classes(tuple(codes), legend)
    if stated is not None:
        return codes[classes.position(stated, "risk: disaster")]
    if len(codes) == 2 and 0 in codes and not legend:
        return sum(codes)
    raise UserError(
        f"{where} has the classes {listing(classes.names)}. Name the one whose risk is wanted in --config:  "
        f"risk: {{disaster: {classes.names[-1]}}}"
    )
