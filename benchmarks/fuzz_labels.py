"""Feed damaged label files to every reader. Anything but a result or a refusal is a failure.

    python benchmarks/fuzz_labels.py [--minutes 60] [--seed 0] [--keep FOLDER]

Each input runs in a child process, with 10 s and 3 GB. Warnings count as failures too.
"""

import argparse
import io
import json
import multiprocessing
import random
import re
import resource
import runpy
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from itertools import count
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from scipy.io import savemat

from gtbuild.errors import GtbuildError
from gtbuild.jobs.lockstep import run_alone
from gtbuild.options import Options
from gtbuild.pipelines.make_job import make_job

formats = runpy.run_path(str(Path(__file__).parents[1] / "tests/label_formats.py"))
HEADS = {"1.jpg": [(20.5, 30, 8, 6), (50, 40.25, 10, 10), (9, 12, 4, 6)], "b c.jpg": [(40, 20, 6, 6)]}
VALUES = [
    *(None, True, -1, 0, 1e308, -1e308, 10**30, float("nan")),
    *("", "x", "1e999", "../1.jpg", "\ud800", [], {}, [[]], [1, 2]),
]
TOKENS = [
    *(b"nan", b"inf", b"-1", b"1e308", b"1,234", b"9" * 400, b"4294967295"),
    *(b"", b'"', b"\0", b"\n", b";", b",", b"\t", b"\xff", b"&e;", b"x", b"1.jpg", "²".encode()),
]
SPLIT_FILES = {
    "data.yaml": "path: .\ntrain: [1.jpg]\ntest: chosen.txt\nnames:\n  0: head\n",
    "test.list": "1.jpg labels/1.txt\n",
    "splits.json": '{"train": ["1.jpg"], "test": ["b c.jpg"]}',
    "splits.csv": "image,split\n1.jpg,train\nb c.jpg,test\n",
}
CPU_SECONDS = 10
MEMORY_BYTES = 3 * 2**30


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def hdf5(arrays, matlab=False):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=512 * matlab) as file:
        for name, array in arrays.items():
            file[name] = array
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" if matlab else b""
    return header + buffer.getvalue()[len(header) :]


def cases():
    """Yield (name, options, photos, label files)."""
    for tool, write in formats["WRITERS"].items():
        for boxed in (False, True):
            yield tool, {"dataset": "custom", "scale": "knn"}, list(HEADS), write(HEADS, (64, 48), boxed)
    frames = {f"{number}.jpg": boxes for number, boxes in enumerate(HEADS.values())}
    own = {"dataset": "custom", "scale": "knn"}
    for tool, write in formats["ALL_WRITERS"].items():
        if tool not in formats["WRITERS"]:
            yield tool, own, list(frames), write(frames, (64, 48), True)
    yolo = formats["yolo"](HEADS, (64, 48), True)
    for name, text in SPLIT_FILES.items():
        yield name, own, list(HEADS), yolo | {name: text, "chosen.txt": "./b c.jpg\n"}
    people = {
        "l.csv": "image,left,top,width,height,class,ignore\n1.jpg,5,6,9,30,person,0\n1.jpg,1,1,9,9,person,1\n"
    }
    yield "people", own | {"boxes": "people"}, list(HEADS), people
    mall = formats["mall"](frames, (64, 48), False)["video_gt.mat"]
    yield "mall", {"dataset": "mall", "scale": "knn"}, ["seq_000001.jpg"], {"mall_gt.mat": mall}
    points = np.array(HEADS["1.jpg"])[:, :2]
    for name, data in {
        "mat struct": saved(lambda file: savemat(file, {"image_info": {"location": points, "number": 3}})),
        "mat packed": saved(lambda file: savemat(file, {"annPoints": points}, do_compression=True)),
        "mat 7.3": hdf5({"annPoints": points.T}, matlab=True),
    }.items():
        yield name, {"dataset": "ucfcc50", "scale": "knn"}, ["1.jpg"], {"1_ann.mat": data}
    yield (
        "jhu",
        {"dataset": "jhu", "scale": "boxes"},
        ["val/images/1.jpg"],
        {"val/gt/1.txt": "5 6 4 4 1 0\n9 9 0 0 1 0\n"},
    )
    nwpu = {"jsons/1.json": json.dumps({"points": [[5, 6]], "boxes": [[1, 2, 9, 9]]}), "val.txt": "1 0 0\n"}
    yield "nwpu", {"dataset": "nwpu", "scale": "boxes"}, ["images/1.jpg"], nwpu
    yield from multi_view_cases(np.random.default_rng(0).integers(60, 500, (6, 2)).tolist())


def multi_view_cases(heads):
    views = {"command": "homographies", "labels_only": True}
    rows = [
        ["frame", "view", "person", "x", "y"],
        *([1, v, n, x + v, y] for v in (1, 2) for n, (x, y) in enumerate(heads)),
    ]
    yield (
        "view table",
        {**views, "dataset": "custom", "photo_size": (640, 640)},
        [],
        {"a.csv": formats["as_csv"](rows)},
    )
    box = [
        {
            "personID": n,
            "views": [{"viewNum": v, "xmin": x, "ymin": y, "xmax": x + 9, "ymax": y + 50} for v in (0, 1)],
        }
        for n, (x, y) in enumerate(heads)
    ]
    yield (
        "wildtrack",
        {**views, "dataset": "wildtrack"},
        [],
        {"annotations_positions/0.json": json.dumps(box)},
    )
    people = json.dumps({"image_info": [{"idx": n, "pixel": head} for n, head in enumerate(heads)]})
    yield "cvcs", {**views, "dataset": "cvcs"}, [], {f"train/s/0/json_paras/{v}.json": people for v in (0, 1)}
    regions = {n: {"shape_attributes": {"name": "point", "cx": x, "cy": y}} for n, (x, y) in enumerate(heads)}
    via = json.dumps({"frame_0636.jpg": {"filename": "frame_0636.jpg", "regions": regions}})
    mask = saved(lambda file: np.savez(file, np.ones((19, 34), np.uint8)))
    files = {f"via_region_data_view{v}.json": via for v in "123"} | {f"mask{v}_ic.npz": mask for v in "123"}
    yield "citystreet", {**views, "dataset": "cityStreet"}, [], files


def mutate(data, dice):
    if data[:2] == b"PK" and dice.random() < 0.8:
        return mutate_member(data, dice)
    if data[:1] in (b"{", b"[") and dice.random() < 0.6:
        first, newline, rest = data.partition(b"\n")  # CrowdHuman has a JSON value on each line.
        return json.dumps(mutate_value(json.loads(first), dice)).encode() + newline + rest
    for _ in range(dice.choice([1, 1, 2, 5])):
        at = dice.randrange(len(data) + 1)
        words = list(re.finditer(rb"[\w.]+", data))
        start, end = dice.choice(words).span() if words else (at, at)
        data = dice.choice(
            [
                data[:at] + bytes([dice.choice([0, 255, 127, dice.randrange(256)])]) + data[at + 1 :],
                data[:at] + dice.randbytes(4) + data[at + 4 :],
                data[:start] + dice.choice(TOKENS) + data[end:],
                data[:at] + dice.choice(TOKENS) + data[at:],
                data[:at] + data[at + dice.choice([1, 8, len(data)]) :],
                data[:at] + data[at : at + dice.choice([1, 20])] * dice.choice([2, 1000]) + data[at:],
            ]
        )
    return data


def mutate_member(data, dice):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        chosen = dice.choice([name for name in old.namelist() for _ in range(5 if "sheet" in name else 1)])
        for name in old.namelist():
            new.writestr(name, mutate(old.read(name), dice) if name == chosen else old.read(name))
    return buffer.getvalue()


def mutate_value(value, dice):
    if not isinstance(value, dict | list) or not value or dice.random() < 0.1:
        return dice.choice(VALUES)
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if dice.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_value(value[key], dice)
    return value


def outcome(options, root):
    try:
        job = make_job(Options(**{"command": "scale-maps", **options, "root": str(root)}), root)
        for unit in job.units:
            for record in run_alone(job.builder.steps(unit.source)).records.values():
                assert np.isfinite(record.get("bands", 0)).all()
                assert np.isfinite(record.get("homographies", 0)).all()
    except GtbuildError:
        return "refused"
    return "read"


def child(prepared, first, deadline, results):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for number in count(first):
        if time.monotonic() > deadline:
            return
        dice = random.Random(number)
        name, options, root, files = dice.choice(prepared)
        path, data = dice.choice(files)
        path.write_bytes(mutate(data, dice))
        results.send((number, name, path))
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)  # Its signal ends the process.
        with warnings.catch_warnings(record=True, action="always") as noise:
            try:
                result = outcome(options, root)
            except Exception:
                result = traceback.format_exc(-3)
        results.send(
            f"warning: {noise[0].message} ({noise[0].filename}:{noise[0].lineno})" if noise else result
        )
        results.recv()


def prepare(scratch):
    for number, (name, options, photos, files) in enumerate(cases()):
        photo = saved(lambda file: Image.new("RGB", (64, 48)).save(file, "JPEG"))
        paths = {
            scratch / str(number) / file: data.encode() if isinstance(data, str) else data
            for file, data in files.items()
        }
        for path, data in (paths | {scratch / str(number) / file: photo for file in photos}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        assert outcome(options, scratch / str(number)) == "read", name
        yield name, options, scratch / str(number), list(paths.items())


def fuzz(minutes, seed, keep):
    tally = Counter()
    number = seed * 10**9
    with tempfile.TemporaryDirectory() as scratch:
        prepared = list(prepare(Path(scratch)))
        deadline = time.monotonic() + 60 * minutes
        while time.monotonic() < deadline:
            number = watch_child(prepared, number, deadline, tally, keep)
        # A set-up that broke on the way would refuse everything, and so pass.
        assert all(outcome(options, root) == "read" for _, options, root, _ in prepared)
    return tally


def watch_child(prepared, last_number, deadline, tally, keep):
    """Count one process's results, until it dies or the time is up. Return its last input's number."""
    originals = {path: data for *_, files in prepared for path, data in files}
    ours, theirs = multiprocessing.Pipe()
    arguments = (prepared, last_number + 1, deadline, theirs)
    process = multiprocessing.get_context("fork").Process(target=child, args=arguments)
    process.start()
    theirs.close()
    number = last_number
    for number, name, path in iter(lambda: receive(ours), None):
        result = receive(ours)
        has_died = result is None
        if has_died:
            process.join()
            result = f"ended by signal {-process.exitcode}"
        if result not in ("read", "refused"):
            print(f"{number} ({name}): {result}", flush=True)
            result = "failed"
            if keep:
                shutil.copy(path, keep / f"{number}{path.suffix}")
        tally[result] += 1
        path.write_bytes(originals[path])
        if has_died:
            return number
        ours.send("go on")
    process.join()
    assert process.exitcode == 0, "the fuzzer itself failed between two inputs"
    return number


def receive(pipe):
    try:
        return pipe.recv()
    except EOFError:
        return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an existing folder for the inputs that failed")
    tally = fuzz(**vars(parser.parse_args()))
    print(
        f"{tally.total():,} inputs: " + ", ".join(f"{amount:,} {result}" for result, amount in tally.items())
    )
    sys.exit(bool(tally["failed"]))
