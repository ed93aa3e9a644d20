"""Time every command and public function beside its floor, on generated data. `make bench` runs this.

    python benchmarks/interfaces.py [readers] [ground-truth] [trainer] [--sizes small,large]

A command's floor includes starting Python with the libraries that it cannot do without. Everything runs
on one thread. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from importlib import import_module
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
PARTS = {"readers": "time_readers", "ground-truth": "time_ground_truth", "trainer": "time_trainer"}


def seconds(work):
    """The best of up to five runs, or of as many as begin within a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(program, *words, **environment):
    words = [Path(sys.executable).with_name(program), *map(str, words)]

    def run():
        result = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return run


@cache
def start_up(*libraries):
    return seconds(
        partial(subprocess.run, [sys.executable, "-c", f"import {', '.join(libraries)}"], check=True)
    )


def shown(time_s):
    return f"{time_s:.2f} s" if time_s >= 0.1 else f"{1000 * time_s:.2g} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--sizes", default="small,large")
    options = parser.parse_args()
    sizes = options.sizes.split(",")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            table = {}
            for size in sizes:
                for name, floor, time_s, floor_s in import_module(PARTS[part]).rows(
                    Path(scratch) / size, size
                ):
                    table.setdefault((name, floor), {})[size] = f"{shown(time_s)} | {time_s / floor_s:.1f}"
            print(
                f"\n| {part.capitalize().replace('-', ' ')} | Floor |",
                *(f"{size.capitalize()} | x floor |" for size in sizes),
            )
            print("|---|---|" + "---|---|" * len(sizes))
            for (name, floor), cells in table.items():
                print(f"| {name} | {floor} |", *(f"{cells.get(size, ' | ')} |" for size in sizes), flush=True)
