"""The command line. It only parses and prints."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import terraflow
from terraflow.errors import UserError
from terraflow.printing import benchmark_lines, comparison_lines, estimate_lines, score_lines

app = typer.Typer(
    help="Georeferenced maps from satellite time series and a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    list[Path], Argument(help="Scenes: for each area a folder of rasters, a product or a cube. Or a table.")
]
Start = Annotated[str | None, Option(metavar="DATE", help="Use no imagery before this day (YYYY-MM-DD).")]
End = Annotated[str | None, Option(metavar="DATE", help="Use no imagery after this day (YYYY-MM-DD).")]
EventDate = Annotated[str | None, Option(metavar="DATE", help="For risk: use only imagery from before this day.")]
Config = Annotated[Path | None, Option(metavar="FILE.yaml", help="Rarer settings; see docs/settings.md.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The labels' column or variable with the classes.")]
History = Annotated[str | None, Option(help="own, none, or earlier maps.  [default: own, where there are years]")]
Mask = Annotated[Path | None, Option(metavar="FILE", help="Where there is no crop: 1 in a raster, or polygons.")]
Init = Annotated[str, Option(help="terramind, none, or the path of a checkpoint or a model.")]
Model = Annotated[str, Argument(help="The folder that `train` wrote, or a repository on the Hugging Face hub.")]
Memory = Annotated[str | None, Option(help="The most that a process may take.  [default: 4GB]")]
Area = Annotated[Path | None, Option(metavar="FILE", help="Only inside these polygons.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to fill.")] = Path("terraflow-demo")) -> None:
    """Simulate a farming scene, then train, map and score it. Needs no network."""
    scores = terraflow.demo(out)
    print("Simulated data. Scores on held-out ground:")
    print(*score_lines(scores), sep="\n")
    print(f"\nMap: {out / 'map.tif'}\nPicture: {out / 'picture.png'}")
    print("\nSimulated crop rotations, mapped year after year. Accuracy on held-out ground:")
    print(*comparison_lines(scores["history"]), sep="\n")
    print(f"\nMaps and picture: {out / 'rotations'}")


@app.command()
def inspect(data: Data, as_json: Json = False, config: Config = None) -> None:
    """Say what each scene or table holds, and what is left out and why."""
    found = terraflow.inspect(data, config=config)
    print(json.dumps(found, indent=2) if as_json else found)


@app.command()
def train(
    data: Data,
    labels: Annotated[str, Option(help="A file, a folder of them, a name in every scene, or a column.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model's folder.")],
    label_column: LabelColumn = None,
    task: Annotated[str, Option(help="classify, regress or risk.")] = "classify",
    model: Annotated[str | None, Option(help="tiny, small, base, large or pixel.  [default: by the data]")] = None,
    init: Init = "terramind",
    history: History = None,
    mask: Mask = None,
    event_date: EventDate = None,
    start: Start = None,
    end: End = None,
    epochs: Annotated[int | None, Option(help="The most epochs to train.  [default: by the amount of data]")] = None,
    seed: Annotated[int, Option(help="Fixes the split, the windows and the starting weights.")] = 0,
    config: Config = None,
) -> None:
    """Train a model on labelled scenes or a table. After a kill, the same command resumes."""
    folder = terraflow.train(
        data,
        labels,
        out,
        label_column=label_column,
        task=task,
        model=model,
        init=init,
        history=history,
        mask=mask,
        event_date=event_date,
        start=start,
        end=end,
        epochs=epochs,
        seed=seed,
        config=config,
    )
    print(folder)


@app.command()
def pretrain(
    data: Annotated[list[Path], Argument(help="Scenes without labels, or the folder of SSL4EO-S12 v1.1.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to give to `train --init`.")],
    model: Annotated[str | None, Option(help="tiny, small, base or large.  [default: that of --init, or tiny]")] = None,
    init: Init = "terramind",
    masking: Annotated[str | None, Option(help="tds, random, future or consistent.  [default: tds]")] = None,
    seed: Annotated[int, Option(help="Fixes the order, the masks and the starting weights.")] = 0,
    config: Annotated[
        str | None, Option(metavar="FILE.yaml", help="Settings or a recipe; see docs/pretraining.md.")
    ] = None,
) -> None:
    """Learn from unlabelled series by predicting hidden dates. After a kill, the same command resumes."""
    print(terraflow.pretrain(data, out, model=model, init=init, masking=masking, seed=seed, config=config))


@app.command()
def predict(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(help="map.tif for one scene, a folder, or a .csv or .parquet.")],
    probabilities: Annotated[bool, Option("--probabilities", help="Also write each class's probability.")] = False,
    history: History = None,
    mask: Mask = None,
    event_date: EventDate = None,
    start: Start = None,
    end: End = None,
    parcels: Annotated[Path | None, Option(metavar="FILE", help="Also sum the map up for these polygons.")] = None,
    area: Area = None,
    memory: Memory = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster to compute on.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the time, memory and bytes to read.")] = False,
    config: Config = None,
) -> None:
    """Map scenes with a trained model. After a kill, the same command resumes."""
    maps = terraflow.predict(
        model,
        data,
        out,
        probabilities=probabilities,
        history=history,
        mask=mask,
        event_date=event_date,
        start=start,
        end=end,
        parcels=parcels,
        area=area,
        memory=memory,
        scheduler=scheduler,
        dry_run=dry_run,
        config=config,
    )
    print(*(estimate_lines(maps) if dry_run else maps), sep="\n")


@app.command()
def evaluate(
    prediction: Annotated[Path, Argument(help="A map, a folder of maps, or a table of predictions.")],
    labels: Annotated[list[Path], Option(metavar="LABELS...", help="One or more rasters, vector files or tables.")],
    # An option takes one value, so the rest of `--labels test/*/labels.tif` arrives as arguments.
    more_labels: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    label_column: LabelColumn = None,
    areas: Annotated[bool, Option("--areas", help="Estimate each class's area. The labels are a sample.")] = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Or none.  [default: beside the map]")] = None,
    imagery: Annotated[Path | None, Option(metavar="SCENE", help="To show in the report.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Score maps against labels: IoU and F1, RMSE, or F1 and Brier, pooled over pixels."""
    scores = terraflow.evaluate(
        prediction,
        [*labels, *(more_labels or ())],
        label_column=label_column,
        areas=areas,
        report=report != "none" and (report or True),
        imagery=imagery,
        config=config,
    )
    print(json.dumps(scores, indent=2) if as_json else scores)


@app.command()
def sample(
    map: Annotated[Path, Argument(help="A class map, or a folder of maps that don't overlap.")],
    size: Annotated[int, Option(help="How many points.")],
    out: Annotated[Path, Option(metavar="FILE", help="A new .gpkg, .geojson or .csv.")],
    seed: int = 0,
) -> None:
    """Draw a stratified random sample to label, for `evaluate --areas`."""
    print(terraflow.sample(map, size, out, seed=seed))


@app.command()
def embed(
    model: Annotated[str, Argument(help="A trained or pretrained model, or a TerraMind checkpoint or name.")],
    data: Data,
    out: Annotated[Path, Option(help="A .tif or .zarr for one scene, a folder, or a .parquet or .csv.")],
    per_pixel: Annotated[bool, Option("--per-pixel", help="Of an image model: not for each 16-pixel patch.")] = False,
    start: Start = None,
    end: End = None,
    area: Area = None,
    memory: Memory = None,
    config: Config = None,
) -> None:
    """Write the features that a model sees in each patch, pixel or sample of a series."""
    print(
        *terraflow.embed(
            model, data, out, per_pixel=per_pixel, start=start, end=end, area=area, memory=memory, config=config
        ),
        sep="\n",
    )


@app.command()
def export(model: Model, out: Annotated[Path, Option(metavar="FILE.onnx")]) -> None:
    """Write a model as ONNX, checked against PyTorch."""
    print(terraflow.export(model, out))


@app.command()
def benchmark(
    name: Annotated[str, Argument(help="Such as pastis, impactmesh-flood or crop-history; see docs/benchmarks.md.")],
    root: Annotated[Path, Option(metavar="DIR", help="Where the dataset was downloaded to.")],
    sweep: Annotated[str | None, Option(help="An ablation, such as fusion or dates.")] = None,
    quick: Annotated[bool, Option("--quick", help="Train only long enough to see that it runs.")] = False,
    model: Annotated[str | None, Option(help="tiny, small, base or large.  [default: that of --init, or tiny]")] = None,
    init: Annotated[str | None, Option(help="As for train.  [default: terramind; none if quick]")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="For scenes and finished runs.")] = Path("terraflow-benchmark"),
    seed: int = 0,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Rerun an experiment of the papers. After a kill, the same command resumes."""
    results = terraflow.benchmark(
        name, root, sweep=sweep, quick=quick, model=model, init=init, out=out, seed=seed, config=config
    )
    lines = benchmark_lines if "measured" in results else comparison_lines
    print(json.dumps(results, indent=2) if as_json else "\n".join(lines(results)))


def main() -> None:
    try:
        app(prog_name="terraflow")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
