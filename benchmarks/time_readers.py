"""Rows of interfaces.py: finding, pairing and reading all labels of a set, in each format."""

import csv
import io
import json
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
from drawn_sets import cvcs_scene
from interfaces import seconds
from PIL import Image
from scipy.io import loadmat, savemat

from gtbuild.files import output_path
from gtbuild.options import Options
from gtbuild.pipelines.make_job import make_job
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.readers.single_view.search import read_labels
from gtbuild.records import PhotoSource

formats = runpy.run_path(str(Path(__file__).parents[1] / "tests/label_formats.py"))
PHOTOS = {"small": 8, "large": 300}
HEADS = 300
SIZE_WH = (640, 480)


def as_cells(data):
    delimiter = max("\t, ", key=data[:300].decode().count)
    return list(csv.reader(io.StringIO(data.decode()), delimiter=delimiter))


PARSERS = {
    ".json": json.loads,
    ".xml": ElementTree.fromstring,
    ".npy": lambda data: np.load(io.BytesIO(data)),
    ".npz": lambda data: np.load(io.BytesIO(data))["arr_0"],
    ".mat": lambda data: loadmat(io.BytesIO(data)),
    ".xlsx": lambda data: list(
        openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets[-1].values
    ),
}


def parse_all(root):
    for path in root.rglob("*.*"):
        if path.suffix == ".jpg":
            Image.open(path).close()
        else:
            PARSERS.get(path.suffix, as_cells)(path.read_bytes())


def read_all(root, **options):
    job = make_job(Options(root=str(root), **options), root)
    for source in (unit.source for unit in job.units):
        if isinstance(source, PhotoSource):
            assert len(read_labels(source, job.manifest.format).points_xy) == HEADS
        elif isinstance(source, tuple):
            assert seen_heads(source[1], source[0], job.manifest, SIZE_WH[::-1])


def as_mat(points):
    file = io.BytesIO()
    savemat(file, {"annPoints": points})
    return file.getvalue()


def single_view_sets(count):
    """Yield the name, the options, where the photos go, and the label files."""
    random = np.random.default_rng(7)
    boxes = {
        f"{n}.jpg": random.uniform((20, 20, 4, 4), (620, 460, 30, 30), (HEADS, 4)).round(2)
        for n in range(count)
    }
    for name, write in formats["WRITERS"].items():
        yield name, "custom", "", write({photo: own.tolist() for photo, own in boxes.items()}, SIZE_WH, True)
    own = list(enumerate(boxes.values()))
    yield "`ucfcc50`", "ucfcc50", "", {f"{n}_ann.mat": as_mat(rows[:, :2]) for n, rows in own}
    lines = {f"val/gt/{n}.txt": "".join(f"{x} {y} {w} {h} 1 0\n" for x, y, w, h in rows) for n, rows in own}
    yield "`jhu`", "jhu", "val/images/", lines
    nwpu = {f"jsons/{n}.json": json.dumps({"points": r[:, :2].tolist(), "boxes": []}) for n, r in own}
    yield "`nwpu`", "nwpu", "images/", nwpu | {"val.txt": "".join(f"{n} 0 0\n" for n in range(count))}


def multi_view_sets(count):
    heads = np.random.default_rng(7).integers(20, 460, (count, 3, HEADS // 3, 2)).tolist()
    rows = [
        [f, v, n, *xy]
        for f, views in enumerate(heads)
        for v, own in enumerate(views)
        for n, xy in enumerate(own)
    ]
    yield (
        "view table",
        "custom",
        {"heads.csv": formats["as_csv"]([["frame", "view", "person", "x", "y"], *rows])},
    )
    files = {}
    for frame, views in enumerate(heads):
        people = [
            [
                {"viewNum": v, "xmin": x, "ymin": y, "xmax": x + 9, "ymax": y + 50}
                for v, (x, y) in enumerate(places)
            ]
            for places in zip(*views, strict=True)
        ]
        people = [{"personID": n, "views": own} for n, own in enumerate(people)]
        files[f"annotations_positions/{frame}.json"] = json.dumps(people)
    yield "`wildtrack`", "wildtrack", files
    files = {}
    for view in range(3):
        frames = {
            f"frame_{f:04}.jpg": {
                n: {"shape_attributes": {"name": "point", "cx": x, "cy": y}}
                for n, (x, y) in enumerate(views[view])
            }
            for f, views in enumerate(heads)
        }
        frames = {name: {"filename": name, "regions": regions} for name, regions in frames.items()}
        mask = io.BytesIO()
        np.savez(mask, np.ones((19, 34), np.uint8))
        files |= {
            f"via_region_data_view{view + 1}.json": json.dumps(frames),
            f"mask{view + 1}_ic.npz": mask.getvalue(),
        }
    yield "`cityStreet`", "cityStreet", files


def written(root, files):
    for name, data in files.items():
        output_path(root, name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def row(name, root, **options):
    return name, "parse", seconds(lambda: read_all(root, **options)), seconds(lambda: parse_all(root))


def rows(scratch, size):
    photo = io.BytesIO()
    Image.new("RGB", SIZE_WH).save(photo, "JPEG")
    for name, dataset, folder, files in single_view_sets(PHOTOS[size]):
        photos = {f"{folder}{n}.jpg": photo.getvalue() for n in range(PHOTOS[size])}
        yield row(name, written(scratch / name, files | photos), command="scale-maps", dataset=dataset)
    views = {"command": "homographies", "labels_only": True}
    for name, dataset, files in multi_view_sets(PHOTOS[size]):
        size_wh = SIZE_WH if dataset == "custom" else None
        yield row(name, written(scratch / name, files), dataset=dataset, photo_size=size_wh, **views)
    root = cvcs_scene(scratch / "cvcs labels", 3, PHOTOS[size], (100, 101), photos=False)
    yield row("`cvcs`", root, dataset="cvcs", **views)
