"""A reference sample's file, and whether labels are still the sample that was drawn."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from terraflow.assessment.comparison import scene_of
from terraflow.assessment.strata import Strata
from terraflow.data.grid import find_places
from terraflow.data.labels.base import Labels
from terraflow.data.labels.vector import VectorLabels
from terraflow.data.shapes import read_shapes
from terraflow.data.tables.columns import find_column
from terraflow.errors import UserError, listing
from terraflow.fingerprint import fingerprint
from terraflow.settings import Settings
from terraflow.staging import staged

FORMATS = (".gpkg", ".geojson", ".csv")
ADVICE = "For figures that can be defended, draw a sample with `terraflow sample`, and label all of it."


def require_one_cover(maps: Sequence[Labels]) -> None:
    """Maps that overlap would count their ground twice."""
    scenes = {scene_of(each): each.grid for each in maps}
    if len({each.year for each in maps}) > 1 or len(set(find_places(list(scenes.values())))) < len(scenes):
        raise UserError(
            f"{listing((each.path for each in maps), 3)} overlap or are of several years, and areas are of one cover. "
            "Give one of these maps."
        )


def require_room_for_sample(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--out {path} is no file of points. Give a name that ends in {listing(FORMATS)}.")
    if path.exists():
        raise UserError(f"{path} exists, and may hold labels. Choose another --out, or remove it.")


def write_sample(strata: Strata, places: np.ndarray, path: Path) -> None:
    """It does not show the mapped class, which would sway whoever labels it."""
    points = gpd.GeoSeries.from_xy(*places.T, crs=4326)
    blank = pd.Series([None] * len(points), dtype="string" if strata.maps[0].legend else "Int64")
    frame = pd.DataFrame({"id": points.index + 1, "label": blank, "design": _design(strata, points)})
    frame = frame.assign(year=year) if (year := strata.maps[0].year) else frame
    with staged(path.parent) as scratch:
        if path.suffix.lower() == ".csv":
            frame.assign(lon=points.x, lat=points.y).to_csv(scratch / path.name, index=False)
        else:
            gpd.GeoDataFrame(frame, geometry=points).to_file(scratch / path.name)


def doubt_about(
    sources: Sequence[Any], files: Sequence[Labels], strata: Strata, scored: int, settings: Settings
) -> str | None:
    """Why the labels are not known to be a probability sample, if they are not."""
    if not all(
        isinstance(each, VectorLabels) and each.shapes.geom_type.isin(["Point", "MultiPoint"]).all() for each in files
    ):
        return (
            "The labels are not a probability sample: they are patches of ground, whose pixels are alike and were not "
            f"drawn by chance. The estimates may be biased, and their intervals are too narrow. {ADVICE}"
        )
    frames = [read_shapes(each, settings.labels, settings.table.decimal) for each in sources]
    frames = [frame[~frame.is_empty] for frame in frames]
    designs = {
        str(each).strip() for frame in frames for each in frame.get(find_column(frame.columns, ["design"]), [""])
    }
    if len(designs) > 1 or not (drawn := re.fullmatch(r"sample-(\d+)-\w+", min(designs))):
        return (
            "The labels are not known to be a probability sample. The estimates hold only if the points were drawn at "
            f"random, from the whole map or within each of its classes. {ADVICE}"
        )
    points = pd.concat([frame.geometry.to_crs(4326) for frame in frames]).explode()
    if scored < (size := int(drawn[1])):
        return (
            f"The labels are no longer a probability sample: only {scored:,} of the {size:,} points that were drawn "
            "have a label and lie on the map. Those that are hard to label are often those that are mapped wrongly."
        )
    if _design(strata, points) != drawn[0]:
        return (
            "The labels are not a probability sample of this map: they were drawn from another one, or points have "
            f"been moved or added. {ADVICE}"
        )
    return None


def _design(strata: Strata, points: gpd.GeoSeries) -> str:
    """It changes with the pixel of any point, and with the size of any class."""
    pixels = []
    for raster in strata.maps:
        assert raster.grid.crs
        own = points.to_crs(raster.grid.crs.proj)
        found = np.floor(np.column_stack(~raster.grid.affine @ (own.x.to_numpy(), own.y.to_numpy())))
        pixels += found[((found >= 0) & (found < raster.grid.shape.xy)).all(axis=1)].tolist()
    return f"sample-{len(points)}-{fingerprint(sorted(pixels), strata.pixels)[:12]}"
