"""Time the ground-truth commands beside their yardsticks, start-up and writing included.

    python benchmarks/speed.py shanghai PART_A_FOLDER
    python benchmarks/speed.py workers QNRF_FOLDER
    python benchmarks/speed.py city CITYSTREET_FOLDER
    python benchmarks/speed.py cameras
    python benchmarks/speed.py many SAMPLES

Run it on an idle machine. Compilation is done beforehand, on the demo.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

HERE = Path(__file__).parent
GTBUILD = Path(sys.executable).with_name("gtbuild")
drawn = runpy.run_path(str(HERE / "drawn_sets.py"))


def timed(*command):
    """Return the seconds, and the peak memory of its largest process in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def build(scratch, command, dataset, root, *more, workers=1):
    """Return the seconds, the peak memory and the MB written, for a build from nothing."""
    shutil.rmtree(scratch / "out", ignore_errors=True)
    os.sync()
    options = "--dataset", dataset, "--root", root, "--out", scratch / "out", "--workers", workers
    return *timed(GTBUILD, command, *options, *more), megabytes(scratch / "out")


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def shanghai(scratch, root):
    baselines = runpy.run_path(str(HERE / "time_baselines.py"))
    root = Path(root)
    base = {
        name: baselines["seconds"](name, root, 4 if name == "plain-mrf" else 1)
        for name in baselines["BASELINES"]
    }
    for path in root.glob("*/images/*.jpg"):
        baselines["kernel_table"](path, scratch / "table")
    print(
        ", ".join(f"{name} {s:.2f} s" for name, s in base.items()),
        f"; kernel-table {megabytes(scratch / 'table'):.0f} MB",
    )
    for scale, rival in (("mrf", "plain-mrf"), ("mrf-plain", "plain-mrf"), ("knn", "kernel-table")):
        seconds, _, size = build(scratch, "scale-maps", "shanghaiA", root, "--scale", scale)
        ratios = f"{base[rival] / seconds:.1f} x as fast as {rival}, {seconds / base['decode']:.1f} x decode"
        ratios += f", {seconds / base['kernel-table']:.2f} x the time of kernel-table"
        print(f"--scale {scale:9} {seconds:5.2f} s, {size:.0f} MB, {ratios}")


def workers(scratch, root):
    one, memory, _ = build(scratch, "scale-maps", "qnrf", root, workers=1)
    two, _, _ = build(scratch, "scale-maps", "qnrf", root, workers=2)
    print(f"one worker {one:.1f} s and {memory:.0f} MB; two {two:.1f} s: {one / two:.2f} x as fast")


def decoding_seconds(root):
    cv2.setNumThreads(1)
    start = time.perf_counter()
    for path in Path(root).rglob("*.jpg"):
        cv2.imread(str(path))
    return time.perf_counter() - start


def city(scratch, root):
    floor = decoding_seconds(root)
    seconds, _, size = build(scratch, "homographies", "cityStreet", root)
    print(
        f"decode {floor:.1f} s; homographies {seconds:.1f} s, {size:.0f} MB: {seconds / floor:.2f} x decode"
    )


def cameras(scratch):
    for count, frames in ((25, 10), (100, 10), (100, 30)):
        root = drawn["cvcs_scene"](scratch / f"{count}-{frames}", count, frames)
        seconds, _, size = build(scratch, "homographies", "cvcs", root)
        images = count * frames
        each = f"{1000 * seconds / images:.1f} ms and {1000 * size / images:.0f} kB an image"
        ratio = seconds / decoding_seconds(root)
        print(f"{count} cameras, {frames} frames: {seconds:.1f} s, {each}, {ratio:.1f} x decode")


def many(scratch, samples):
    root = drawn["tiny_photos"](scratch / "photos", int(samples))
    out = scratch / "out"
    command = GTBUILD, "scale-maps", "--dataset", "jhu", "--root", root, "--out", out, "--scale", "boxes"
    steps = {
        "plan and build one share of 5,000": (*command, "--task", "0/5000"),
        "build the rest": command,
        "rerun with nothing to do": command,
        "open and read the last sample": (
            sys.executable,
            "-c",
            f"import gtbuild; gtbuild.open_shards({str(out)!r})[-1].bands",
        ),
    }
    for name, words in steps.items():
        print("{}: {:.1f} s, {:.0f} MB".format(name, *timed(*words)), flush=True)


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (shanghai, workers, city, cameras, many)}
    if sys.argv[1:2] not in [[name] for name in benchmarks]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "table").mkdir()
        for number, words in enumerate(
            (["scale-maps"], ["scale-maps", "--scale", "mrf-plain"], ["homographies"])
        ):
            timed(
                GTBUILD, *words, "--dataset", "demo", "--out", Path(folder) / f"demo{number}", "--workers", 1
            )
        benchmarks[sys.argv[1]](Path(folder), *sys.argv[2:])
