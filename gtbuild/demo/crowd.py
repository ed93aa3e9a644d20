"""A drawn crowd in perspective, with known head sizes."""

from collections.abc import Iterator

import numpy as np

from gtbuild.demo.figures import backdrop, draw_people, looks
from gtbuild.images import encode

PHOTOS = {"train": 8, "val": 2, "test": 2}
USUAL_SHAPE_HW = (384, 512)
# In head sizes.
MIN_GAP = 1.25
BODY_HEIGHT = 6


def draw_crowd(
    seed: int, shape_hw: tuple[int, int] = USUAL_SHAPE_HW
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an RGB picture, (N, 2) heads and their (N,) sizes, the farthest head first."""
    random = np.random.default_rng(seed)
    points_xy, sizes_px = _place_heads(random, shape_hw)
    image = backdrop(random, shape_hw)
    feet_xy = _feet(points_xy, sizes_px)
    draw_people(image, points_xy, feet_xy, sizes_px, looks(random, len(points_xy)))
    return image, points_xy, sizes_px


def true_instance_map(points_xy: np.ndarray, sizes_px: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """(H, W): which head `draw_crowd` shows in each pixel, or -1."""
    # Channel 0 marks the whole person, who hides those behind. Channel 1 marks the skin and hair.
    markers = np.array([[[255, 255, 0], [255, 255, 0], [255, 0, 0], [255, 0, 0]]])
    feet_xy = _feet(points_xy, sizes_px)
    labels = np.full(shape_hw, -1, np.int32)
    for head in range(len(points_xy)):
        alone = np.zeros((*shape_hw, 3), np.uint8)
        draw_people(alone, points_xy[[head]], feet_xy[[head]], sizes_px[[head]], markers)
        labels[alone[..., 0] > 127] = -1
        labels[alone[..., 1] > 127] = head
    return labels


def _feet(points_xy: np.ndarray, sizes_px: np.ndarray) -> np.ndarray:
    return points_xy + np.outer(sizes_px, (0, BODY_HEIGHT))


def _place_heads(random: np.random.Generator, shape_hw: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Heads grow towards the bottom. A wave across the picture makes some parts packed and some sparse."""
    height, width = shape_hw
    far_px = random.uniform(4, 6)
    near_px = random.uniform(24, 34)
    phase = random.uniform(0, 2 * np.pi)
    attempts = random.integers(250, 700) * height * width // np.prod(USUAL_SHAPE_HW)
    heads = np.empty((0, 3))  # x, y, size
    for _ in range(attempts):
        x = random.uniform(0.01, 0.99) * width
        y = (0.03 + 0.92 * random.uniform() ** 2) * height
        size = (far_px + (near_px - far_px) * y / height) * random.uniform(0.92, 1.08)
        is_wanted = random.uniform() < 0.55 + 0.5 * np.sin(phase + 5 * x / width)
        gaps = np.hypot(heads[:, 0] - x, heads[:, 1] - y)
        if is_wanted and (gaps > MIN_GAP * size).all():
            heads = np.vstack([heads, (x, y, size)])
    heads = heads[np.argsort(heads[:, 1])]
    return heads[:, :2], heads[:, 2]


def crowd_files() -> Iterator[tuple[str, bytes]]:
    """The single-view demo, in JHU-CROWD++'s layout."""
    splits = [split for split, photos in PHOTOS.items() for _ in range(photos)]
    for number, split in enumerate(splits, 1):
        image, points_xy, sizes_px = draw_crowd(number)
        rows = [
            f"{x:.2f} {y:.2f} {s:.2f} {s:.2f} 1 0\n" for (x, y), s in zip(points_xy, sizes_px, strict=True)
        ]
        yield f"{split}/images/{number:04}.jpg", encode(image)
        yield f"{split}/gt/{number:04}.txt", "".join(rows).encode()
