"""Time several ways of doing one job, turn by turn, so that a busy machine slows them alike."""

import platform
import time
from pathlib import Path
from statistics import median

import torch


def side_by_side(jobs, rounds, finish=lambda: None):
    """Median seconds of each job, after one run to warm up."""
    seconds = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            finish()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(times[1:]) for name, times in seconds.items()}


def print_times(title, seconds):
    """The first entry is the baseline."""
    print(title)
    for name, value in seconds.items():
        print(f"  {name:<46}{value:8.3f} s{next(iter(seconds.values())) / value:7.2f}x", flush=True)


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def ceiling(side=2048):
    """GFLOP/s of a large matrix product."""
    matrix = torch.randn(side, side)
    return 2e-9 * side**3 / side_by_side({"product": lambda: matrix @ matrix}, 5)["product"]
