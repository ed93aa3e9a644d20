"""Head sizes from a photo and its clicked heads. `docs/head-sizes.md` describes the methods."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.points import as_points
from gtbuild.scale.neighbours import FIXED_SIZE_PX, sizes_from_neighbours
from gtbuild.scale.photo import as_rgb

# Shards record this. Raise it with any change to the sizes, fitted numbers included.
ALGORITHM_VERSION = 5
MRF_METHODS = ("mrf", "mrf-plain")
METHODS = (*MRF_METHODS, "knn", "fixed")


class Outlines(NamedTuple):
    """The heads of one photo, as boxes and as pixels."""

    boxes_xyxy: np.ndarray  # (N, 4) float64 corners in pixels, inside the photo.
    instance_map: np.ndarray  # (H, W) int32: the row of each pixel's head, or -1.


def estimate_head_sizes(image_rgb: ArrayLike | None, points_xy: ArrayLike, method: str = "mrf") -> np.ndarray:
    """Return (N,) head sizes in pixels: the side of the square with the area of each head's box.

    `image_rgb` is (H, W, 3), grey (H, W) or RGBA; "knn" and "fixed" do not read it, so it may be None.
    `points_xy` is (N, 2), in pixels from the image's top-left corner.
    """
    if method not in METHODS:
        raise GtbuildError(f"unknown head-size method {method!r}; choose from {', '.join(METHODS)}")
    points = as_points(points_xy)
    if method == "fixed":
        return np.full(len(points), FIXED_SIZE_PX)
    if method == "knn":
        return sizes_from_neighbours(points)
    # Imported here, so that the rules above do not wait for numba and OpenCV.
    from gtbuild.scale.mrf import HeadSegmenter

    photo = as_rgb(image_rgb)
    if not len(points):
        return np.empty(0)
    return HeadSegmenter(photo, points, method).sizes()


def estimate_head_boxes(image_rgb: ArrayLike, points_xy: ArrayLike, method: str = "mrf") -> np.ndarray:
    """Return (N, 4) corners x0, y0, x1, y1 in pixels: a box around each clicked head, inside the photo.

    `image_rgb` is (H, W, 3), grey (H, W) or RGBA, and `points_xy` is (N, 2).
    """
    from gtbuild.scale.mrf import HeadSegmenter

    _check_mrf_method(method)
    photo = as_rgb(image_rgb)
    points = as_points(points_xy)
    if not len(points):
        return np.empty((0, 4))
    return HeadSegmenter(photo, points, method).boxes()


def segment_heads(image_rgb: ArrayLike, points_xy: ArrayLike, method: str = "mrf") -> np.ndarray:
    """Return an (H, W) int32 instance map: for each pixel, the row of its head in `points_xy`, or -1.

    Each head has at least the pixel of its click. Of several clicks on one pixel, the first has it.
    """
    return outline_heads(image_rgb, points_xy, method).instance_map


def outline_heads(image_rgb: ArrayLike, points_xy: ArrayLike, method: str = "mrf") -> Outlines:
    """Return the results of `estimate_head_boxes` and `segment_heads` from one pass over the photo."""
    from gtbuild.scale.mrf import HeadSegmenter
    from gtbuild.scale.segments import InstanceMap

    _check_mrf_method(method)
    photo = as_rgb(image_rgb)
    points = as_points(points_xy)
    instance_map = InstanceMap(photo.shape[:2])
    if not len(points):
        return Outlines(np.empty((0, 4)), instance_map.labels)
    boxes = HeadSegmenter(photo, points, method).boxes(instance_map)
    return Outlines(boxes, instance_map.labels)


def _check_mrf_method(method: str) -> None:
    if method not in MRF_METHODS:
        raise GtbuildError(f"method {method!r} finds no outlines; choose from {', '.join(MRF_METHODS)}")
