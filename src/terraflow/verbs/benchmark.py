"""`terraflow benchmark`."""

from pathlib import Path
from typing import Any

from terraflow.datasets.experiments import EXPERIMENTS
from terraflow.errors import UserError, listing
from terraflow.schema import AnyPath
from terraflow.settings import Config
from terraflow.verbs.arguments import refuse_options
from terraflow.verbs.crop_benchmark import CROP_BENCHMARKS, crop_benchmark
from terraflow.verbs.image_benchmark import ImageBenchmark


def benchmark(
    name: str,
    root: AnyPath,
    *,
    sweep: str | None = None,
    quick: bool = False,
    model: str | None = None,
    init: AnyPath | None = None,
    out: AnyPath = "terraflow-benchmark",
    seed: int = 0,
    config: Config = None,
) -> dict[str, Any]:
    """Rerun an experiment of either paper on the dataset in `root`, or with `sweep` one of its ablations."""
    if name in CROP_BENCHMARKS:
        refuse_options("the crop paper's benchmarks", model=model, init=init)
        return crop_benchmark(name, root, sweep, quick, seed, config)
    if name not in EXPERIMENTS:
        raise UserError(f"There is no benchmark {name}. Choose from {listing([*EXPERIMENTS, *CROP_BENCHMARKS])}.")
    init = init or ("none" if quick else "terramind")
    return ImageBenchmark(EXPERIMENTS[name], Path(root), Path(out, name), model, str(init), quick, seed, config).run(
        sweep
    )
