"""Small drawn scenes, and short runs of WSCF-MVCC on them."""

import json

import numpy as np
from helpers import run, write
from PIL import Image
from test_training_support import cli

from gtbuild.demo.figures import looks
from gtbuild.demo.square import SHAPE_HW, draw_view, place_cameras, place_heads
from gtbuild.images import resize

MANIFEST = """name = "small"
command = "homographies"
format = "via-views"
cameras = ["a", "b", "c"]
images = ["{camera}/frame_{frame}.{image}"]
labels = ["via_region_data_view{view}.json"]
masks = ["roi/view{view}.png"]
first_test_frame = 6
photo_size = [256, 144]
working_size = [128, 72]
head_size_px = 4
"""


def draw_scene(folder, relabel=lambda frame, points_xy: points_xy):
    """Six training and two test frames of three cameras, the first with a region of interest."""
    random, shape_hw = np.random.default_rng(1), (144, 256)
    cameras, labels = place_cameras(random, 3), [{}, {}, {}]
    for frame in range(8):
        heads = place_heads(random, 30 + 3 * frame)
        colours, name = looks(random, len(heads)), f"frame_{frame:04}.jpg"
        for own, camera_name, camera in zip(labels, "abc", cameras, strict=True):
            picture = resize(draw_view(camera, heads, colours), shape_hw)
            write(folder / camera_name / name, Image.fromarray(picture))
            points_xy = relabel(frame, camera.project(heads)[0] * shape_hw[0] / SHAPE_HW[0])
            shapes = [{"name": "point", "cx": x, "cy": y} for x, y in points_xy.tolist()]
            own[name] = {
                "filename": name,
                "regions": {n: {"shape_attributes": s} for n, s in enumerate(shapes)},
            }
    for view, own in enumerate(labels, 1):
        write(folder / f"via_region_data_view{view}.json", json.dumps(own))
        roi = np.full(shape_hw, 255, np.uint8)
        roi[:, : 64 * (view == 1)] = 0
        write(folder / f"roi/view{view}.png", Image.fromarray(roi))
    return write(folder / "small.toml", MANIFEST)


def build_scene(folder, *options, **drawing):
    manifest, out = draw_scene(folder / "data", **drawing), folder / "shards"
    run(
        "homographies",
        "--dataset",
        manifest,
        "--root",
        manifest.parent,
        "--out",
        out,
        "--workers",
        1,
        *options,
    )
    return out


def train_words(data, out, **settings):
    quick = {
        "backbone_weights": '"none"',
        "crop_px": 64,
        "batch_size": 2,
        "warmup_steps": 1,
        "validations": 1,
    }
    steps = {f"{stage}_steps": 3 for stage in ("homography", "counter", "fusion")}
    lines = "".join(f"{key} = {value}\n" for key, value in (quick | steps | settings).items())
    return "train", "--data", data, "--out", out, "--config", write(out.with_name(f"{out.name}.toml"), lines)


def train_scene(data, out, *words, fails=False, **settings):
    return cli(*train_words(data, out, **settings), *words, fails=fails)
