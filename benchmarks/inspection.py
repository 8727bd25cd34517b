"""Time `terraflow inspect`, with the start of Python, on 2,000 generated files."""

import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import processor, side_by_side
from tests.scenes import WEST, write


def generate(folder, scenes, side, bands, **profile):
    """Half of the files are optical images, and half are their cloud masks."""
    random = np.random.default_rng(0)
    image = random.integers(200, 4000, (len(bands), side, side), "uint16")
    mask = np.kron(random.choice([4, 9], (8, 8)), np.ones((side // 8,) * 2)).astype("uint8")
    for number in range(1000):
        scene, day = number % scenes, date(2018, 1, 1) + timedelta(number // scenes)
        write(folder / f"{scene}/S2L2A/{day}.tif", image, bands=bands, west=WEST + 3000 * scene, **profile)
        write(folder / f"{scene}/SCL/{day}.tif", mask, west=WEST + 3000 * scene, **profile)
    command = [sys.executable, "-m", "terraflow", "inspect", *folder.iterdir()]
    return lambda: subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    four = ("B02", "B03", "B04", "B08")
    twelve = (*four, "B01", "B05", "B06", "B07", "B8A", "B09", "B11", "B12")
    print(processor())
    with TemporaryDirectory() as name:
        jobs = {
            "1 scene, 64 pixels, 4 bands": generate(Path(name, "a"), 1, 64, four),
            "200 scenes, 64 pixels, 4 bands": generate(Path(name, "b"), 200, 64, four),
            "1 scene, 256 pixels, 12 bands, deflate": generate(
                Path(name, "c"), 1, 256, twelve, compress="deflate", tiled=True
            ),
        }
        for title, seconds in side_by_side(jobs, rounds=2).items():
            print(f"  {title:<42}{seconds:6.2f} s")
