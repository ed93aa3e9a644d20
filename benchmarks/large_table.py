"""Read a large CSV of heads with gtbuild and with pandas, and compare their CPU time and peak memory.

    python benchmarks/large_table.py [--megabytes 325] [--shuffle]

Each reader runs in a process of its own, imports included. gtbuild also pairs the rows with their photos.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

PHOTOS = 2000
BYTES_PER_ROW = 26.6
READERS = {
    "pandas": "import pandas; print(len(pandas.read_csv('labels.csv')))",
    "gtbuild": "from pathlib import Path; from gtbuild.options import Options;"
    "from gtbuild.pipelines.make_job import make_job;"
    "job = make_job(Options('scale-maps', 'custom', root='.'), Path('out'));"
    "print(sum(len(unit.source.labels.points_xy) for unit in job.units))",
}


def write_set(folder: Path, megabytes: int, shuffle: bool) -> None:
    random = np.random.default_rng(0)
    names = [f"img_{number:04}.jpg" for number in range(PHOTOS)]
    heads = round(megabytes * 1e6 / BYTES_PER_ROW / PHOTOS)
    with open(folder / "labels.csv", "w") as file:
        file.write("image,x,y\n")
        for name in names:
            Image.new("L", (640, 480)).save(folder / name)
            row_names = random.choice(names, heads).tolist() if shuffle else [name] * heads
            points_xy = random.uniform(0, (640, 480), (heads, 2)).tolist()
            rows = zip(row_names, points_xy, strict=True)
            file.writelines(f"{photo},{x:.2f},{y:.2f}\n" for photo, (x, y) in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=325)
    parser.add_argument("--shuffle", action="store_true", help="mix the rows of all photos")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_set(Path(scratch), arguments.megabytes, arguments.shuffle)
        print(f"{os.path.getsize(f'{scratch}/labels.csv') / 1e6:.0f} MB")
        for name, code in READERS.items():
            with subprocess.Popen([sys.executable, "-c", code], cwd=scratch, stdout=subprocess.PIPE) as child:
                assert child.stdout
                rows = int(child.stdout.read())
                usage = os.wait4(child.pid, 0)[2]
            seconds = usage.ru_utime + usage.ru_stime
            print(f"{name}: {rows:,} rows, {seconds:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
