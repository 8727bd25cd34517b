"""Confine scenes to an area, and give each UTM zone a scene of its own."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from odc.geo.crs import CRS
from odc.geo.geom import box

from terraflow.data.grid import densified
from terraflow.data.scene import Scene

# Further apart than this, they lie on both sides of the antimeridian.
MOST_ZONES = 30

if TYPE_CHECKING:
    from terraflow.data.area import Area


def within(scene: Scene, area: "Area") -> Scene | None:
    bounds = area.bounds_on(scene.grid)
    return None if bounds is None else replace(scene, area=bounds, confines=(*scene.confines, area))


def by_zone(scene: Scene) -> list[Scene]:
    """If its finest imagery is in several zones, each maps its own longitudes, and those of no other."""
    counts = Counter(grid.crs for grid in scene.finest_grids if grid.crs)
    zones: dict[int, CRS] = {}
    for crs, _ in counts.most_common():
        if name := crs.proj.utm_zone:
            zones.setdefault(int(name[:-1]), crs)
    numbers = sorted(zones)
    if len(numbers) < 2 or numbers[-1] - numbers[0] > MOST_ZONES:
        return [scene]
    from terraflow.data.area import Area

    west, south, east, north = densified(scene.grid.extent).to_crs("EPSG:4326").boundingbox
    meridians = [west - 1, *(3 * (first + second) - 183 for first, second in pairwise(numbers)), east + 1]
    parts = []
    for number, (start, end) in zip(numbers, pairwise(meridians), strict=True):
        if start < end:
            band = Area.of(box(start, south - 1, end, north + 1, "EPSG:4326"))
            if part := within(replace(scene, crs=zones[number]), band):
                parts.append(replace(part, zone=number))
    return parts if len(parts) > 1 else [scene]
