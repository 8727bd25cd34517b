"""TerraMind's four sizes, and the pixel model's three."""

from dataclasses import dataclass

PATCH = 16
HEAD_SIZE = 64
TOKENS_PER_WINDOW = 3072  # beyond this, attention costs more than it gives


@dataclass(frozen=True)
class Size:
    width: int
    depth: int
    hidden: int
    gated: bool  # the gated sizes are also the ones without biases
    decoder_widths: tuple[int, ...]
    head_size: int = HEAD_SIZE

    @property
    def taps(self) -> tuple[int, ...]:
        """The four evenly spaced blocks that feed the decoder."""
        step = self.depth // 4
        return tuple(range(step - 1, self.depth, step))


SIZES = {
    "tiny": Size(192, 12, 768, gated=False, decoder_widths=(256, 128, 64, 32)),
    "small": Size(384, 12, 1536, gated=False, decoder_widths=(256, 128, 64, 32)),
    "base": Size(768, 12, 2048, gated=True, decoder_widths=(512, 256, 128, 64)),
    "large": Size(1024, 24, 2730, gated=True, decoder_widths=(512, 256, 128, 64)),
}
# The blocks that predict hidden tokens in pretraining.
PREDICTOR_DEPTHS = {"tiny": 4, "small": 6, "base": 12, "large": 24}


# For the pixel model, whose decoder is one hidden layer.
PIXEL_SIZES = {
    "small": Size(32, 1, 64, gated=False, decoder_widths=(128,), head_size=16),
    "medium": Size(64, 2, 128, gated=False, decoder_widths=(256,), head_size=32),
    "paper": Size(192, 2, 608, gated=False, decoder_widths=(256,)),
}
