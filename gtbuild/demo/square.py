"""A drawn square, seen by several cameras."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gtbuild.demo.figures import backdrop, draw_people, looks
from gtbuild.images import encode

SHAPE_HW = (360, 640)
SQUARE_M = 28.0
HEAD_M = 0.24
FRAMES = 20
CAMERAS = 3
# Anyone nearer to a camera than this, or behind it, is not seen.
MIN_DEPTH_M = 1


@dataclass(frozen=True)
class Pinhole:
    """A camera, and the empty ground that it sees."""

    position: np.ndarray  # (3,) in metres
    rotation: np.ndarray  # (3, 3): its rows point right, down and ahead.
    focal_px: float
    backdrop: np.ndarray

    def project(self, world: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixel and the depth of each point, given in metres with z up."""
        local = (world - self.position) @ self.rotation.T
        return self.focal_px * local[:, :2] / local[:, 2:] + np.divide(SHAPE_HW[::-1], 2), local[:, 2]


def place_cameras(random: np.random.Generator, count: int) -> list[Pinhole]:
    """Stand the cameras around the square, outside it, each aimed at a spot of its own."""
    cameras = []
    for angle in 2 * np.pi * (np.arange(count) + random.uniform(0, 0.6, count)) / count:
        position = np.array(
            [0.75 * SQUARE_M * np.cos(angle), 0.75 * SQUARE_M * np.sin(angle), random.uniform(7, 11)]
        )
        ahead = np.append(random.uniform(-0.2, 0.2, 2) * SQUARE_M, 1.0) - position
        ahead /= np.linalg.norm(ahead)
        right = np.cross(ahead, (0, 0, 1))
        right /= np.linalg.norm(right)
        rotation = np.stack([right, np.cross(ahead, right), ahead])
        cameras.append(Pinhole(position, rotation, random.uniform(650, 900), backdrop(random, SHAPE_HW)))
    return cameras


def place_heads(random: np.random.Generator, people: int) -> np.ndarray:
    """(people, 3) places of heads, in metres."""
    ground_xy = random.uniform(-0.5, 0.5, (people, 2)) * SQUARE_M
    heights = random.normal(1.65, 0.07, people)
    return np.column_stack([ground_xy, heights])


def draw_view(camera: Pinhole, heads_world: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The RGB picture that one camera takes of people with these (N, 3) heads."""
    heads_xy, depth = camera.project(heads_world)
    feet_xy, _ = camera.project(heads_world * (1, 1, 0))
    is_near_view = (depth > MIN_DEPTH_M) & (np.abs(heads_xy) < 2 * SHAPE_HW[1]).all(axis=1)
    farthest_first = np.argsort(-depth)
    order = farthest_first[is_near_view[farthest_first]]
    image = camera.backdrop.copy()
    draw_people(
        image, heads_xy[order], feet_xy[order], HEAD_M * camera.focal_px / depth[order], colours[order]
    )
    return image


def square_files() -> Iterator[tuple[str, bytes]]:
    """The multi-view demo, in Wildtrack's layout."""
    random = np.random.default_rng(0)
    cameras = place_cameras(random, CAMERAS)
    for frame in range(FRAMES):
        heads = place_heads(random, int(random.integers(40, 110)))
        colours = looks(random, len(heads))
        boxes = [_boxes(number, camera, heads) for number, camera in enumerate(cameras)]
        people = [
            {"personID": person, "views": views} for person, views in enumerate(zip(*boxes, strict=True))
        ]
        yield f"annotations_positions/{frame:04}.json", json.dumps(people).encode()
        for number, camera in enumerate(cameras, 1):
            yield f"Image_subsets/C{number}/{frame:04}.jpg", encode(draw_view(camera, heads, colours))


def _boxes(view: int, camera: Pinhole, heads_world: np.ndarray) -> list[dict[str, float]]:
    heads_xy, depth = camera.project(heads_world)
    feet_xy, _ = camera.project(heads_world * (1, 1, 0))
    half_width = HEAD_M * camera.focal_px / depth
    corners = np.column_stack(
        [heads_xy[:, 0] - half_width, heads_xy[:, 1], heads_xy[:, 0] + half_width, feet_xy[:, 1]]
    )
    corners[depth < MIN_DEPTH_M] = -1
    keys = ("viewNum", "xmin", "ymin", "xmax", "ymax")
    return [dict(zip(keys, (view, *box), strict=True)) for box in corners.round(2).tolist()]
