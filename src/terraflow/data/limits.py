"""Sizes beyond any real use. What exceeds them is a mistake, and is refused before it costs time or memory."""

from terraflow.errors import UserError

LIMITS = {
    "dates": (20_000, "Keep a period with --start and --end."),
    "bands": (512, "If they are dates, put those in the bands' names or in scene.yaml:  name: {dates: dates.csv}"),
    "classes": (1000, "Labels hold classes, not parcel numbers or measurements."),
    "pixels a side": (500_000, "Check its CRS and its pixel size, or cut it into tiles."),
}


def require_within_limit(count: int, things: str, where: object) -> None:
    most, advice = LIMITS[things]
    if count > most:
        raise UserError(f"{where} has {count:,} {things}, and the limit is {most:,}. {advice}")
