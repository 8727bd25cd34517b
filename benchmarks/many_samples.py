"""The peak memory of one epoch on a generated table: 24 steps of 13 optical, radar and weather bands, and terrain."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PART = 50_000
OPTICAL = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B11", "B12")


def generate(path, samples):
    """Five years of each place. Every part has the same values, which the training does not notice."""
    random = np.random.default_rng(0)
    sample, step = np.divmod(np.arange(24 * PART), 24)
    year, label = 2019 + sample % 5, random.integers(19, size=PART)[sample]
    days = (year - 1970).astype("datetime64[Y]") + (63 + np.rint(10.15 * step)).astype("timedelta64[D]")
    signal, clouded = np.cos((step - label) / 4), random.random(len(step)) < 0.4
    columns = {"year": year, "date": days, "label": label, "DEM.elevation": (sample % 64).astype("float32")}
    for band in OPTICAL:
        columns[f"S2L2A.{band}"] = pa.array(
            (900 + 600 * signal + random.normal(0, 9, len(step))).astype("uint16"), mask=clouded
        )
    for name in ("S1GRD.VV", "S1GRD.VH", "weather.rain", "weather.heat"):
        columns[name] = (-14 + 3 * signal).round(1).astype("float32")
    writer = None
    for first in range(0, samples, PART):
        place = (first + sample) // 5
        part = pa.table(columns | {"id": place, "lon": place % 1000 / 100, "lat": 45 + place // 1000 / 100})
        writer = writer or pq.ParquetWriter(path, part.schema, compression="zstd")
        writer.write_table(part)
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5_000_000)
    parser.add_argument("--size", default="paper")
    parser.add_argument("--history", default="none")
    arguments = parser.parse_args()
    samples = arguments.samples
    with TemporaryDirectory() as name:
        generate(table := Path(name, "table.parquet"), samples)
        start = time.perf_counter()
        command = ["train", table, "--labels", "label", "--out", Path(name, "model"), "--epochs", "1"]
        (config := Path(name, "config.yaml")).write_text(f"pixel: {{size: {arguments.size}}}")
        command += ["--history", arguments.history, "--config", config]
        subprocess.run([sys.executable, "-m", "terraflow", *command], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        print(f"{samples:,} samples: {peak / 1e9:.2f} GB at the peak, {(time.perf_counter() - start) / 60:.1f} min")
