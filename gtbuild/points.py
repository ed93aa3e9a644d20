"""Checks on arrays of head positions."""

import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_HEADS

BORDER_TOLERANCE_PX = 2.0
# Refuses NaN, and stays within float32. A distorting lens projects unseen people out to 1e18 and beyond.
_LARGEST_PX = 1e30
_FAR_FEWER = 4  # Times. A few strays are outside however the points are read.


def as_points(points_xy: ArrayLike) -> np.ndarray:
    """Return finite (N, 2) float64 points. Any empty array is no heads, and shape (2,) is one head."""
    try:
        if isinstance(points_xy, np.ndarray) and points_xy.dtype.kind == "c":
            raise TypeError("they are complex")
        points = np.asarray(points_xy, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise GtbuildError(f"points must be rows of two numbers, x and y ({error})") from None
    if points.size == 0 or points.shape == (2,):
        points = points.reshape(-1, 2)
    if points.ndim != 2 or points.shape[1] != 2:
        raise GtbuildError(f"points must have shape (N, 2), not {points.shape}")
    check_head_count(len(points))
    in_range = np.abs(points) < _LARGEST_PX
    if not in_range.all():
        row = np.flatnonzero(~in_range.all(axis=1))[0]
        raise GtbuildError(
            f"row {row + 1} is no place in a picture: {points[row].tolist()}; fix or remove it"
        )
    return np.ascontiguousarray(points)


def check_head_count(count: int) -> None:
    if count > MAX_HEADS:
        raise GtbuildError(f"{count:,} heads are over the limit of {MAX_HEADS:,} for one image")


def inside(points_xy: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """(N,) whether each of the (N, 2) points lies in [0, W) x [0, H)."""
    x, y = points_xy.T
    return (x >= 0) & (x < shape_hw[1]) & (y >= 0) & (y < shape_hw[0])


def nearly_inside(points_xy: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """Which points are in the image, or so close that the click was meant for its border."""
    x, y = points_xy.T
    slack = BORDER_TOLERANCE_PX
    return (x >= -slack) & (x <= shape_hw[1] + slack) & (y >= -slack) & (y <= shape_hw[0] + slack)


def move_inside(points_xy: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """Return float32 points that lie in [0, W) x [0, H) after rounding."""
    last = np.nextafter(np.array(shape_hw[::-1], np.float32), np.float32(0))
    return np.clip(points_xy.astype(np.float32), np.float32(0), last)


def count_duplicates(points_xy: np.ndarray) -> int:
    """How many points repeat an earlier one exactly."""
    ordered = np.sort(points_xy[:, 0] + 1j * points_xy[:, 1])
    return int((ordered[1:] == ordered[:-1]).sum())


def fits_far_better(other: np.ndarray, given: np.ndarray) -> bool:
    """Whether another reading of some points has far fewer outside. Both are (N,) masks of those inside."""
    return bool(_FAR_FEWER * np.count_nonzero(~other) < np.count_nonzero(~given))


def refuse_mix_ups(points_xy: np.ndarray, shape_hw: tuple[int, int], name: str) -> None:
    """Refuse (N, 2) points that look like fractions, like (y, x), or like those of another photo."""
    kept = nearly_inside(points_xy, shape_hw)
    photo = f"{name} ({shape_hw[1]} x {shape_hw[0]})"
    if points_xy.any() and points_xy.min() >= 0 and points_xy.max() <= 1:
        raise GtbuildError(
            f"the labels of {photo} all lie in [0, 1], like fractions of the image; give pixels"
        )
    if fits_far_better(nearly_inside(points_xy[:, ::-1], shape_hw), kept):
        raise GtbuildError(f"the labels fit {photo} only as (y, x); swap the two columns, for all photos")
    if kept.sum() < len(points_xy) / 2:
        raise GtbuildError(
            f"over half of the points ({(~kept).sum()} of {len(points_xy)}) are outside {photo}; "
            "were they made on another photo, or on a larger copy?"
        )
