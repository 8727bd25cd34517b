"""Results as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any

from terraflow.errors import listing

TIMELINE_WIDTH = 60
TIMELINE_KEY = "Timelines: # clear, + mostly clear, : partly clear, . hidden"


def inspection_lines(found: dict[str, Any]) -> Iterator[str]:
    for scene in found["scenes"]:
        grid = scene["grid"]
        yield f"{scene['path']}: " + (
            f"{grid['width']} x {grid['height']} pixels, {grid['crs']}" if grid else "no imagery"
        )
        yield from _content_lines(scene, "file")
    for table in found["tables"]:
        yield f"{table['path']}: {table['samples']:,} samples" + f" in {listing(table['years'])}" * bool(table["years"])
        yield "  columns: " + listing(role + f" ({name})" * (name != role) for role, name in table["columns"].items())
        yield from _content_lines(table, "column")
    if any(layer["dates"] for each in (*found["scenes"], *found["tables"]) for layer in each["modalities"].values()):
        yield TIMELINE_KEY


def score_lines(scores: dict[str, Any]) -> Iterator[str]:
    if areas := scores.get("areas"):
        yield from _area_lines(areas)
        yield "\nOn the sample itself, without weights:"
    yield _headline(scores)
    if scores["unmapped_pixels"]:
        yield f"{scores['unmapped_pixels']:,} more labelled pixels have no data in the map and are not scored."
    if "classes" not in scores:
        return
    measures = {"IoU": "iou", "F1": "f1", "precision": "precision", "recall": "recall"}
    rows = [["class", *measures, *(f"mapped {entry['name']}" for entry in scores["classes"])]]
    for entry, counts in zip(scores["classes"], scores["confusion"], strict=True):
        rows.append([entry["name"], *(f"{entry[key]:.3f}" for key in measures.values()), *(f"{n:,}" for n in counts)])
    yield from _table_lines(rows)
    if len(years := scores.get("years", {})) > 1:
        yield from (f"{year}: {_headline(own)}" for year, own in years.items())
    if flips := {name: share for name, share in scores.get("flips", {}).items() if share is not None}:
        yield "Changes from year to year: " + ", ".join(f"{share:.1%} {name}" for name, share in flips.items())


def comparison_lines(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Several maps of the same labels: their scores, and their accuracy in each year."""
    rows = {}
    for title, scores in results.items():
        years = scores.get("years", {})
        rows[title] = {
            "mean F1": scores["mean_f1"],
            "crop F1": scores["crop_f1"],
            "spurious flips": scores.get("flips", {}).get("spurious"),
            **{part: scores[part]["accuracy"] for part in ("converted", "year after") if part in scores},
            **{str(year): own["accuracy"] for year, own in years.items() if len(years) > 1},
        }
    columns = [name for name in next(iter(rows.values())) if all(row[name] is not None for row in rows.values())]
    cells = [[title, *(f"{row[name]:.3f}" for name in columns)] for title, row in rows.items()]
    yield from _table_lines([["", *columns], *cells])


def benchmark_lines(results: dict[str, Any]) -> Iterator[str]:
    measures = list(next(iter(results["measured"].values())))
    rows = [["", *measures]]
    for title, scores in results["measured"].items():
        rows.append([title, *(f"{scores[name]['mean']:.2f} ± {scores[name]['std']:.2f}" for name in measures)])
    for title, scores in results["paper"].items():
        rows.append([f"the paper's figure for {title}", *(f"{scores.get(name, '')}" for name in measures)])
    yield results["method"]
    yield from _table_lines(rows)


def estimate_lines(maps: Sequence[dict[str, Any]]) -> Iterator[str]:
    whole = {key: sum(each[key] for each in maps) for key in ("km2", "seconds", "bytes_to_read")}
    rows = [["", "km²", "time", "memory, GB", "to read, GB"]]
    for each in [*maps, whole | {"map": "all", "memory": max(each["memory"] for each in maps)}][
        : None if maps[1:] else 1
    ]:
        sizes = (f"{each[key] / 1e9:,.2f}" for key in ("memory", "bytes_to_read"))
        rows.append([each["map"], f"{each['km2']:,.1f}", str(timedelta(seconds=round(each["seconds"]))), *sizes])
    yield "Estimates for one process on this machine. Nothing was written."
    yield from _table_lines(rows)


def _area_lines(areas: dict[str, Any]) -> Iterator[str]:
    def shown(interval: dict[str, float] | None, form: str = ".3f") -> str:
        return f"{interval['estimate']:{form}} ± {interval['margin']:{form}}" if interval else ""

    yield f"Weighted by area, with 95% intervals: accuracy {shown(areas['accuracy'])}"
    rows = [["class", "mapped, ha", "estimated, ha", "user's accuracy", "producer's accuracy"]]
    for entry in areas["classes"]:
        accuracies = shown(entry["users_accuracy"]), shown(entry["producers_accuracy"])
        rows.append([entry["name"], f"{entry['mapped_hectares']:,.1f}", shown(entry["hectares"], ",.1f"), *accuracies])
    yield from _table_lines(rows)
    if areas["caution"]:
        yield "These are not from a known probability sample."


def _table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))


def _headline(scores: dict[str, Any]) -> str:
    names = {"miou": "mIoU", "mean_f1": "mean F1", "crop_f1": "crop F1", "accuracy": "accuracy"}
    names |= {"rmse": "RMSE", "mae": "MAE", "bias": "bias", "r2": "R2"}
    names |= {
        "f1": "F1",
        "threshold": "at a threshold of",
        "brier": "Brier",
        "skill": "skill",
        "base_rate": "base rate",
        "calibration_error": "calibration error",
    }
    form = ".3f" if "classes" in scores else ".4g"
    parts = [f"{name} {scores[key]:{form}}" for key, name in names.items() if scores.get(key) is not None]
    return f"{', '.join(parts)}, over {scores['pixels']:,} pixels"


def _content_lines(source: dict[str, Any], part: str) -> Iterator[str]:
    days = sorted(day for layer in source["modalities"].values() for day in layer["dates"])
    for name, layer in source["modalities"].items():
        dates = layer["dates"]
        facts = [layer["kind"], *([f"{layer['pixel_size']:g} m"] if "pixel_size" in layer else [])]
        when = f"{len(dates)} dates from {dates[0]} to {dates[-1]}" if dates else "static"
        if dates and "acquisitions" in layer:
            when += f" ({layer['acquisitions']} acquisitions, {layer['cloud_masked']} with a cloud mask)"
        yield f"  {name}: {', '.join([*facts, when])}"
        if dates:
            yield f"    {days[0]} |{_timeline(dates, layer['clear'], days[0], days[-1])}| {days[-1]}"
        yield from (f"    {line}" for line in (f"bands {listing(layer['bands'])}", *layer["remarks"]))
    by_reason = defaultdict(list)
    for entry in source["left_out"]:
        by_reason[entry["reason"]].append(entry[part])
    yield from (f"  left out {listing(names, 5)}: {reason}" for reason, names in by_reason.items())
    yield from ("  to settle first: " + doubt.replace("\n", "\n    ") for doubt in source["doubts"])


def _timeline(dates: Sequence[str], clear: Sequence[float], first: str, last: str) -> str:
    """Each character shows the clearest date of its stretch of time."""
    start, end = (date.fromisoformat(day).toordinal() for day in (first, last))
    marks = [" "] * TIMELINE_WIDTH
    for share, day in sorted(zip(clear, dates, strict=True)):
        position = (date.fromisoformat(day).toordinal() - start) * (TIMELINE_WIDTH - 1) // max(end - start, 1)
        marks[position] = ".:+#"[(share > 0.05) + (share > 0.5) + (share > 0.9)]
    return "".join(marks)
