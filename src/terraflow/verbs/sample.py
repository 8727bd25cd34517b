"""`terraflow sample`."""

from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from terraflow.assessment.comparison import content_of, open_maps
from terraflow.assessment.design import require_one_cover, require_room_for_sample, write_sample
from terraflow.assessment.strata import Strata
from terraflow.data.archive import MASK_CODES, MASKED
from terraflow.data.labels.base import joined, shared_legend
from terraflow.data.stand_ins import is_remote
from terraflow.errors import UserError, listing
from terraflow.progress import note
from terraflow.schema import AnyPath, Strict, validated
from terraflow.verbs.arguments import as_path


class _Options(Strict):
    size: PositiveInt
    seed: NonNegativeInt


def sample(map: AnyPath, size: int, out: AnyPath, *, seed: int = 0) -> Path:
    """Draw points at random within each class of a map, to be labelled and given to `evaluate(..., areas=True)`.

    >>> terraflow.sample("map.tif", 100, "points.gpkg").name
    'points.gpkg'
    """
    options, out = validated(_Options, {"size": size, "seed": seed}, "sample"), Path(out)
    if is_remote(out):
        raise UserError("A sample is written to a local file. Give one as --out.")
    require_room_for_sample(out)
    if content_of(maps := open_maps(as_path(map))) != "class":
        raise UserError(f"{map} holds values or risk, and a sample is drawn within classes. Give a class map.")
    require_one_cover(maps)
    legend = shared_legend(maps, maps[0].legend)
    strata = Strata.of([joined([each], legend) for each in maps])
    write_sample(strata, strata.draw(options.size, options.seed), out)
    note(f"The map's classes are {listing((legend.get(code, code) for code in strata.pixels), 50)}.")
    if masked := [code for code in strata.pixels if legend.get(code) == MASKED or (not legend and code in MASK_CODES)]:
        name = legend.get(masked[0], masked[0])
        note(f"Masked ground is sampled too, as crops may hide there. Where it is rightly masked, label it {name}.")
    note(f"Fill in the `label` of every point, and then:  terraflow evaluate {map} --labels {out} --areas")
    return out
