"""Generated data sets of any size, for the benchmarks.

python benchmarks/drawn_sets.py OUT    # 30 training and 12 test scenes in CVCS's layout
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from gtbuild.demo.crowd import draw_crowd
from gtbuild.demo.figures import looks
from gtbuild.demo.square import SHAPE_HW, draw_view, place_cameras, place_heads
from gtbuild.files import output_path
from gtbuild.images import encode, resize
from gtbuild.points import inside


def tiny_photos(root, count):
    """Photos of 32 x 32 pixels with three heads each, in JHU-CROWD++'s layout."""
    random = np.random.default_rng(0)
    for number in range(count):
        photo = io.BytesIO()
        Image.fromarray(random.integers(0, 256, (32, 32), np.uint8)).save(photo, "JPEG", quality=30)
        rows = "".join(f"{x} {y} 4 4 1 0\n" for x, y in random.integers(2, 30, (3, 2)))
        output_path(root, f"train/images/{number:06}.jpg").write_bytes(photo.getvalue())
        output_path(root, f"train/gt/{number:06}.txt").write_text(rows)
    return root


def crowd_photos(root, count):
    """Grainy drawn crowds of 1024 x 768 pixels, in JHU-CROWD++'s layout. Every 20th is for testing."""
    random = np.random.default_rng(100)
    crowds = [draw_crowd(seed, (768, 1024)) for seed in range(100, 105)]
    grain = random.normal(0, 4, (768, 1024, 1))
    for number in range(count):
        image, points_xy, sizes_px = crowds[number % len(crowds)]
        shift_xy = random.integers((1024, 768))
        image = np.clip(np.roll(image, shift_xy, axis=(1, 0)) + grain, 0, 255).astype(np.uint8)
        heads = zip((points_xy + shift_xy) % (1024, 768), sizes_px, strict=True)
        split = "train" if number % 20 else "test"
        output_path(root, f"{split}/images/{number:04}.jpg").write_bytes(encode(image, quality=85))
        rows = "".join(f"{x:.1f} {y:.1f} {size:.1f} {size:.1f} 1 0\n" for (x, y), size in heads)
        output_path(root, f"{split}/gt/{number:04}.txt").write_text(rows)
    return root


def cvcs_scene(root, cameras, frames, people=(150, 151), photos=True, name="train/scene_01", seed=0):
    """One drawn scene in CVCS's layout and at its size. `people` is the range of a frame's count."""
    random = np.random.default_rng(seed)
    rig = place_cameras(random, cameras)
    for frame in range(frames):
        count = random.integers(*people)
        heads = place_heads(random, count)
        colours = looks(random, count)
        for number, camera in enumerate(rig):
            pixels = camera.project(heads)[0]
            # CVCS gives [y, x], in pictures three times as wide as the drawn ones.
            rows = zip((3 * pixels[:, ::-1]).round().tolist(), inside(pixels, SHAPE_HW), strict=True)
            info = [{"idx": n, "pixel": pixel if seen else None} for n, (pixel, seen) in enumerate(rows)]
            labels = output_path(root, f"{name}/{frame}/json_paras/{number}.json")
            labels.write_text(json.dumps({"image_info": info}))
            if photos:
                photo = encode(resize(draw_view(camera, heads, colours), (1080, 1920)))
                output_path(root, f"{name}/{frame}/jpgs/{number}.jpg").write_bytes(photo)
    return root


if __name__ == "__main__":
    # Every scene has cameras of its own, so none of the test cameras is seen in training.
    out = Path(sys.argv[1])
    for seed in range(30):
        cvcs_scene(out, cameras=8, frames=4, people=(60, 180), name=f"train/scene_{seed:02}", seed=seed)
    for seed in range(30, 42):
        cvcs_scene(out, cameras=12, frames=2, people=(60, 180), name=f"val/scene_{seed:02}", seed=seed)
