"""Which modality and band each variable of a cube is."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from terraflow.data.cube import Variable
from terraflow.data.sensors import (
    CLOUD_MASKS,
    SENSORS,
    band_name,
    modality_name,
    sensor_and_band,
    sensor_with,
    squeezed,
    usual_bands,
)
from terraflow.data.sources.image import Image, Name
from terraflow.data.sources.naming import NAMELESS

MEANINGLESS = ("IMAGE", "IMAGES", "CUBE", "DATACUBE", "SCENE", "DATA", "DATASET", "STACK", "SERIES", "TIMESERIES")
SATELLITES = ("S1", "S2", "SENTINEL", "SENTINEL1", "SENTINEL2", "OPENEO")


def images_of(variables: Sequence[Variable], name: Name, expected: Collection[str]) -> Iterator[Image]:
    """`name` is the cube's, and `expected` are the modalities that the user or the model has named."""
    nameless = name.modality == NAMELESS or (
        squeezed(name.modality) in (*MEANINGLESS, *SATELLITES) and name.modality not in expected
    )
    is_series = any(variable.times[0] for variable in variables)
    texts = [text for variable in variables for text in {variable.name, *variable.descriptions} if text]
    guesses = sensor_with(texts, expected) if nameless and NAMELESS not in expected else {}
    named = [text for text in texts if sensor_and_band(text) or modality_name(text) in SENSORS]
    beside_a_sensor = nameless and NAMELESS not in expected and bool(guesses or named)

    def placed(variable: Variable, band: str | None) -> tuple[Name, str | None]:
        own, text = modality_name(variable.name), band or variable.name
        if pair := sensor_and_band(variable.name):
            return replace(name, modality=pair[0]), pair[1]
        if (mask := band_name(name.modality, text)) in CLOUD_MASKS:
            return replace(name, modality=mask), None
        if own in (*SENSORS, *expected) and own not in usual_bands(name.modality):
            return replace(name, modality=own), band
        if text in guesses:
            return replace(name, modality=guesses[text], guessed=True), text
        # An undated variable is a layer of its own, and must be admitted as one.
        stands_apart = (nameless and variable.has_bands) or (not variable.times[0] and (is_series or nameless))
        if variable.name and stands_apart:
            return replace(name, modality=variable.name, time=None if is_series else name.time), band
        if (
            variable.has_bands
            or text == name.modality
            or (len(variables) == 1 and len(usual_bands(name.modality)) == 1)
        ):
            return name, band
        if beside_a_sensor:
            return replace(name, modality=text, stray=True), None
        return replace(name, bands=(text,) if text else ()), text or None

    for variable in variables:
        places = {band: placed(variable, band) for band in set(variable.descriptions)}
        images: dict[tuple[Name, int], dict[int, str | None]] = defaultdict(dict)
        per_time = variable.array.shape[-3] if variable.has_bands else 1
        for index, band in enumerate(variable.descriptions):
            images[places[band][0], index // per_time][index + 1] = places[band][1]
        repeats = _repeats(variable.times[::per_time])
        for (owner, step), bands in images.items():
            time, product = variable.times[step * per_time] or owner.time, f"{owner.product}#{repeats[step]:04}"
            yield Image(
                replace(owner, time=time, product=product, repeat=repeats[step]), variable, bands, variable.name
            )


def _repeats(times: Sequence[datetime | None]) -> list[int]:
    """How often each time came before. Tiles of one pass share their time."""
    seen: dict[datetime | None, int] = defaultdict(int)
    counts = []
    for time in times:
        counts.append(seen[time])
        seen[time] += 1
    return counts
