"""Training samples from labelled pixels of scenes."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import median_low

import numpy as np

from terraflow.data.colours import class_colours
from terraflow.data.grid import at_pixel_size, longitudes_and_latitudes, pixel_size
from terraflow.data.labels.base import joined
from terraflow.data.layout import layout_of
from terraflow.data.observations import DAY_ZERO
from terraflow.data.scene import Bands, Scene
from terraflow.data.season import Season, dekads, opening_of, season_around
from terraflow.errors import UserError, listing
from terraflow.models.config import Modality
from terraflow.models.deciding import Classes
from terraflow.models.past import Past
from terraflow.models.pixel.series import PixelSeries
from terraflow.progress import progress_bar
from terraflow.training.ground import require_overlap
from terraflow.training.job import Job
from terraflow.training.pixel.drawing import Drawn, draw_pixels
from terraflow.training.pixel.samples import TrainingSamples, classes_among, described
from terraflow.training.seasons import YearlyLabels, seasons_by_year

BLOCK_BYTES = 256 * 2**20
LARGEST_BLOCK = 256
WINDOWS_MEASURED, PIXELS_MEASURED = 32, 4096

# A block's pixels in one year, and the scene in that year's season.
Visit = tuple[Drawn, int, Scene]


def samples_from_scenes(scenes: Sequence[Scene], labels: Sequence[YearlyLabels], job: Job) -> TrainingSamples:
    if not any(labels):
        raise UserError(f"No label lies in {listing((scene.path for scene in scenes), 3)}. Check the labels' CRS.")
    require_overlap(
        scenes, [joined(list(own.values()), next(iter(own.values())).legend) if own else None for own in labels]
    )
    bands, static = layout_of(scenes)
    if job.mask:
        for scene in scenes:
            job.mask.require_overlap(scene.grid, scene.path)
    if undated := [scene.path for scene in scenes if not scene.dates]:
        raise UserError(f"{listing(undated, 3)} has no dated imagery, which the pixel model needs. Use --model tiny.")
    yearly = any(year for own in labels for year in own)
    season, seasons = (seasons_by_year if yearly else _one_season_each)(scenes, labels, job)
    metres = median_low(pixel_size(scene.grid) for scene in scenes)
    grids = [at_pixel_size(scene.grid, metres) for scene in scenes]
    heaviest = [max((each.bytes_per_pixel(bands) for each in own.values()), default=1) for own in seasons]
    sides = [min(math.isqrt(BLOCK_BYTES // size), LARGEST_BLOCK) for size in heaviest]
    usable = [
        {year: each for year, each in own.items() if not year or year in found}
        for own, found in zip(labels, seasons, strict=True)
    ]
    draw = draw_pixels(grids, usable, sides, job.settings.pixel.most_samples, job.regress, job.seed)
    visits = [(block, year, scene) for block in draw.blocks for year, scene in seasons[block.scene].items()]

    some = next(each for own in labels for each in own.values())
    targets = [
        block.labels.get(year if yearly else None, np.full(len(block.pixels), np.nan)) for block, year, _ in visits
    ]
    codes, legend = classes_among(np.concatenate([[], *targets]), some.legend, job.regress, some.path)
    classes = Classes(codes, legend, class_colours(codes, some.colours))
    years = np.concatenate([np.full(len(block.pixels), year) for block, year, _ in visits])
    reader = job.past_reader(classes, np.unique(years).tolist())
    series = PixelSeries(_measured(visits, bands, static, job.seed), season, len(years))
    given, masked = Past.blank(len(years), reader.depth), np.zeros(len(years), bool)
    archives = [job.given_history(scene) for scene in scenes]
    with progress_bar() as bar:
        for (block, year, scene), rows in bar.track(_with_rows(visits), len(visits), description="Reading"):
            series.add_pixels(scene.read(block.window, bands), block.pixels, year, rows.start)
            given[rows] = reader.read(archives[block.scene], block.window, year)[block.pixels]
            if job.mask and (job.mask.covers(year) or block.labels.keys() & {year, None}):
                masked[rows] = job.mask.read(block.window, year if yearly else None)[block.pixels]

    names = np.concatenate([block.names for block in draw.blocks])
    order = np.argsort(names)
    places = order[names[order].searchsorted(np.concatenate([block.names for block, *_ in visits]))]
    return TrainingSamples(
        series=series,
        classes=classes,
        targets=np.concatenate(targets),
        places=places,
        years=years,
        yearly=yearly,
        parcels=draw.parcels[places],
        coordinates=np.concatenate([_coordinates(block) for block in draw.blocks])[places],
        masked=masked if job.mask else None,
        reader=reader,
        given=given,
        pixel_size=metres,
        totals=draw.totals,
    )


def _one_season_each(
    scenes: Sequence[Scene], _: Sequence[YearlyLabels], job: Job
) -> tuple[Season, list[dict[int, Scene]]]:
    first, last = dekads([[scene.dates[0], scene.dates[-1]] for scene in scenes]).T
    opening = Season.from_day(job.settings.season_start) if job.settings.season_start else opening_of(first)
    years = opening.years_of(first)
    return season_around(first, last, years, scenes[0].path), [
        {year: scene} for year, scene in zip(years.tolist(), scenes, strict=True)
    ]


def _with_rows(visits: Sequence[Visit]) -> Iterator[tuple[Visit, slice]]:
    end = 0
    for visit in visits:
        yield visit, slice(end, end := end + len(visit[0].pixels))


def _measured(visits: Sequence[Visit], bands: Bands, static: set[str], seed: int) -> dict[str, Modality]:
    """From windows spread over all the labels, and more of them for a modality that these lack."""
    random = np.random.default_rng(seed)
    values, months = {name: list[np.ndarray]() for name in bands}, {name: set[int]() for name in bands}
    for index in random.permutation(len(visits)):
        block, _, scene = visits[index]
        if any(len(values[name]) < WINDOWS_MEASURED for name in scene.layers):
            pixels = random.permutation(block.pixels)[: PIXELS_MEASURED // min(len(visits), WINDOWS_MEASURED)]
            for name, layer in scene.read(block.window, bands).items():
                valid = layer.valid.reshape(len(layer.valid), -1)[:, pixels]
                if valid.any():
                    values[name].append(layer.values.reshape(*layer.values.shape[:2], -1)[..., pixels].mT[valid])
                days = () if layer.days is None else layer.days[valid.any(axis=1)].tolist()
                months[name] |= {(DAY_ZERO + timedelta(day)).month for day in days}
    return {
        name: described(
            name, own, np.concatenate(values[name] or [np.zeros((0, len(own)))]), months[name], name in static
        )
        for name, own in bands.items()
    }


def _coordinates(block: Drawn) -> np.ndarray:
    rows, columns = np.divmod(block.pixels, block.window.width)
    return longitudes_and_latitudes(block.window, rows + 0.5, columns + 0.5)
