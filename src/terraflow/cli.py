"""The command line. It only parses and prints."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import terraflow
from terraflow.errors import UserError, listing

app = typer.Typer(
    help="Georeferenced maps from satellite time series and a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[list[Path], Argument(help="Scenes: folders of dated GeoTIFFs, one for each area.")]
Start = Annotated[str | None, Option(metavar="DATE", help="Use no imagery before this day (YYYY-MM-DD).")]
End = Annotated[str | None, Option(metavar="DATE", help="Use no imagery after this day (YYYY-MM-DD).")]
Config = Annotated[Path | None, Option(metavar="FILE.yaml", help="Rarer settings; see docs/settings.md.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to fill.")] = Path("terraflow-demo")) -> None:
    """Simulate a farming scene, then train, map and score it. Needs no network."""
    scores = terraflow.demo(out)
    print("Simulated data. Scores on held-out ground:")
    _print_scores(scores)
    print(f"\nMap: {out / 'map.tif'}\nPicture: {out / 'picture.png'}")


@app.command()
def inspect(data: Data, as_json: Json = False) -> None:
    """Say what each scene holds, and what is left out and why."""
    found = terraflow.inspect(data)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    for scene in found["scenes"]:
        _print_scene(scene)


@app.command()
def train(
    data: Data,
    labels: Annotated[str, Option(help="A raster of class codes, or the name of one in every scene.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model's folder.")],
    task: Annotated[str, Option(help="What to learn.")] = "classify",
    model: Annotated[str | None, Option(help="tiny, small, base or large.  [default: tiny, or as --init]")] = None,
    init: Annotated[str, Option(help="terramind, none, or the path of a checkpoint or a model.")] = "terramind",
    start: Start = None,
    end: End = None,
    epochs: Annotated[int | None, Option(help="The most epochs to train.  [default: by the amount of data]")] = None,
    seed: Annotated[int, Option(help="Fixes the split, the windows and the starting weights.")] = 0,
    config: Config = None,
) -> None:
    """Fine-tune a model on labelled scenes. After a kill, the same command resumes."""
    folder = terraflow.train(
        data,
        labels,
        out,
        task=task,
        model=model,
        init=init,
        start=start,
        end=end,
        epochs=epochs,
        seed=seed,
        config=config,
    )
    print(folder)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The folder that `train` wrote.")],
    data: Data,
    out: Annotated[Path, Option(help="map.tif for one scene, or a folder.")],
    probabilities: Annotated[bool, Option("--probabilities", help="Also write each class's probability.")] = False,
    start: Start = None,
    end: End = None,
    config: Config = None,
) -> None:
    """Map scenes with a trained model."""
    maps = terraflow.predict(model, data, out, probabilities=probabilities, start=start, end=end, config=config)
    print(*maps, sep="\n")


@app.command()
def evaluate(
    prediction: Annotated[Path, Argument(help="A map, or a folder of maps.")],
    labels: Annotated[list[Path], Option(metavar="LABELS...", help="One or more rasters of class codes.")],
    # An option takes one value, so the rest of `--labels test/*/labels.tif` arrives as arguments.
    more_labels: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    as_json: Json = False,
) -> None:
    """Score maps against labels: IoU, F1 and the confusion matrix, pooled over pixels."""
    scores = terraflow.evaluate(prediction, [*labels, *(more_labels or ())])
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_scores(scores)


def _print_scene(scene: dict[str, Any]) -> None:
    grid = scene["grid"]
    print(
        f"{scene['path']}: " + (f"{grid['width']} x {grid['height']} pixels, {grid['crs']}" if grid else "no imagery")
    )
    for name, layer in scene["modalities"].items():
        dates = layer["dates"]
        when = "static"
        if dates:
            when = (
                f"{len(dates)} dates from {dates[0]} to {dates[-1]} "
                f"({layer['acquisitions']} acquisitions, {layer['cloud_masked']} with a cloud mask)"
            )
        print(f"  {name}: {layer['kind']}, {layer['pixel_size']:g} m, {when}")
        for line in (f"bands {listing(layer['bands'])}", *layer["remarks"]):
            print(f"    {line}")
    by_reason = defaultdict(list)
    for entry in scene["left_out"]:
        by_reason[entry["reason"]].append(entry["file"])
    for reason, files in by_reason.items():
        print(f"  left out {listing(files, 5)}: {reason}")


def _print_scores(scores: dict[str, Any]) -> None:
    print("mIoU {miou:.3f}, mean F1 {mean_f1:.3f}, accuracy {accuracy:.3f}, over {pixels:,} pixels".format(**scores))
    if scores["unmapped_pixels"]:
        print(f"{scores['unmapped_pixels']:,} more labelled pixels have no data in the map and are not scored.")
    rows = [["class", "IoU", "F1", *(f"mapped {entry['code']}" for entry in scores["classes"])]]
    for entry, counts in zip(scores["classes"], scores["confusion"], strict=True):
        rows.append([str(entry["code"]), f"{entry['iou']:.3f}", f"{entry['f1']:.3f}", *(f"{n:,}" for n in counts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(*(cell.rjust(width) for cell, width in zip(row, widths, strict=True)), sep="  ")


def main() -> None:
    try:
        app(prog_name="terraflow")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
