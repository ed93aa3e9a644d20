"""Rows of interfaces.py: the `gtbuild` command and the Python API."""

import shutil
from functools import cache, partial

import cv2
import numpy as np
from drawn_sets import crowd_photos, cvcs_scene
from interfaces import command, seconds, start_up

import gtbuild

PHOTOS = {"small": 10, "large": 400}
MOMENTS = {"small": 2, "large": 40}
LIBRARIES = "numpy", "cv2", "h5py", "numba"
gt = partial(command, "gtbuild")


def builder(job, dataset, root, out, *more, **environment):
    return gt(job, "--dataset", dataset, "--root", root, "--out", out, "--workers", 1, *more, **environment)


@cache
def data_sets(scratch, size):
    """Photos and built shards, of a single-view and of a multi-view set."""
    photos = crowd_photos(scratch / "photos", PHOTOS[size])
    scenes = scratch / "scenes"
    cvcs_scene(scenes, 6, MOMENTS[size], seed=100)
    cvcs_scene(scenes, 6, max(MOMENTS[size] // 8, 1), name="val/scene_02", seed=101)
    builder("scale-maps", "jhu", photos, scratch / "single")()
    builder("homographies", "cvcs", scenes, scratch / "multi")()
    return photos, scratch / "single", scenes, scratch / "multi"


def decoding(paths):
    return seconds(lambda: [cv2.imread(str(path)) is None for path in paths])


def reading(folder):
    return seconds(lambda: [len(path.read_bytes()) for path in folder.rglob("*.*")])


def afresh(out, run):
    """The time of a command that starts without its output folder."""
    shutil.rmtree(out, ignore_errors=True)
    return seconds(lambda: (shutil.rmtree(out, ignore_errors=True), run()))


def rows(scratch, size):
    photos, single, scenes, multi = data_sets(scratch, size)
    out = scratch / "out"
    start = start_up(*LIBRARIES)
    files = sorted(photos.rglob("*.jpg"))
    views = sorted(scenes.rglob("*.jpg"))
    decode = decoding(files)
    decode_views = decoding(views)
    if size == "small":
        for words in (["gtbuild", "--help"], ["cli", "--help"], ["gtbuild", "datasets"]):
            yield f"`{' '.join(words)}`", "start", seconds(command(*words)), start_up("click")
        for job, *data in (("scale-maps", "jhu", photos), ("homographies", "cvcs", scenes)):
            first = builder(job, *data, out, NUMBA_CACHE_DIR=str(scratch / "compiled"))
            yield f"`{job}`, the first run", "start", afresh(out, first), start
    for scale in ("mrf", "mrf-plain", "knn", "boxes"):
        build = builder("scale-maps", "jhu", photos, out, "--scale", scale)
        yield f"`scale-maps --scale {scale}`", "decode", afresh(out, build), start + decode
    yield (
        "`homographies`",
        "decode",
        afresh(out, builder("homographies", "cvcs", scenes, out)),
        start + decode_views,
    )
    kinds = {
        "photos": ("scale-maps", "jhu", photos, single, decode, decoding(files[:6])),
        "views": ("homographies", "cvcs", scenes, multi, decode_views, decoding(views[:12])),
    }
    for kind, (job, dataset, root, shards, decode_all, decode_shown) in kinds.items():
        yield f"Rerun, {kind}", "start", seconds(builder(job, dataset, root, shards)), start
        yield f"`verify`, {kind}", "read", seconds(gt("verify", shards)), start + reading(shards)
        yield (
            f"`preview`, {kind}",
            "decode",
            afresh(out, gt("preview", shards, "--out", out)),
            start + decode_shown,
        )
        audit = gt("audit", "--dataset", dataset, "--root", root, "--out", out, "--workers", 1)
        yield f"`audit`, {kind}", "decode", afresh(out, audit), start + decode_all
    for name in ("csrnet", "points", "bayesian", "p2pnet", "coco", "yolo", "masks"):
        export = gt("export", single, "--format", name, "--out", out, "--workers", 1)
        yield f"`export --format {name}`", "decode", afresh(out, export), start + decode
    export = gt("export", multi, "--format", "multiview", "--out", out, "--workers", 1)
    yield "`export --format multiview`", "decode", afresh(out, export), start + decode_views
    yield from python_rows(single, multi, size)


def python_rows(single, multi, size):
    def images(pictures):
        stored = [np.frombuffer(picture.image_bytes, np.uint8) for picture in pictures]
        return seconds(lambda: [cv2.imdecode(data, cv2.IMREAD_COLOR) is None for data in stored])

    opening = seconds(lambda: gtbuild.open_shards(single)[-1].bands)
    one_shard = seconds(next(single.glob("*.h5")).read_bytes)
    yield "`open_shards`, and one sample", "read a shard", opening, one_shard
    samples = gtbuild.open_shards(single)
    frames = gtbuild.open_shards(multi)
    iterating = seconds(lambda: [s.image.size + s.bands.size for s in samples])
    yield "Iterating photos", "decode", iterating, images(samples)
    iterating = seconds(
        lambda: [
            f.homographies.size + f.matching.size + sum(v.image.size + v.density.size for v in f.views)
            for f in frames
        ]
    )
    yield "Iterating frames", "decode", iterating, images([view for frame in frames for view in frame.views])
    tiles = {"small": 1, "large": 4}[size]
    sample = samples[0]
    image = np.tile(sample.image, (tiles, tiles, 1))
    points_xy = np.concatenate(
        [sample.points_xy + np.multiply(at, sample.shape_hw[::-1]) for at in np.ndindex(tiles, tiles)]
    )
    decode = tiles**2 * images([sample])
    sigmas_px = np.tile(sample.sigmas_px, tiles**2)
    yield (
        "`estimate_head_sizes`",
        "decode",
        seconds(lambda: gtbuild.estimate_head_sizes(image, points_xy)),
        decode,
    )
    yield (
        "`density_map`",
        "decode",
        seconds(lambda: gtbuild.density_map(points_xy, sigmas_px, image.shape[:2])),
        decode,
    )
