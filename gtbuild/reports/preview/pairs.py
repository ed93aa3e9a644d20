"""One view warped onto another, with residual lines and the matching map."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from gtbuild.multiview.geometry import Status, normalise, to_pixels, transfer, warp
from gtbuild.reports.preview.drawing import (
    GREEN,
    RED,
    YELLOW,
    blank_picture,
    captioned,
    draw_circles,
    draw_lines,
    sheet,
    tinted,
)
from gtbuild.shards.frames import Frame, View

MOST_PAIRS = 6
_HEAD_PX = 5

Pair = tuple[int, int]  # (i, j) shows view j warped onto view i.


def worst_pairs(frame: Frame) -> list[Pair]:
    """The pairs of views to show, worst first, each in the direction in which it fits worse.

    After the fitted pairs come those that share people and got no fit, and then those that share nobody.
    """
    error_px = np.nan_to_num(frame.residuals_px, nan=-1)  # [j, i] is the error in view i.
    pairs = [
        (i, j) if error_px[j, i] >= error_px[i, j] else (j, i)
        for i, j in combinations(range(len(frame.views)), 2)
    ]
    pairs.sort(key=lambda pair: (error_px[pair[::-1]], frame.pairs[pair]), reverse=True)
    return pairs[:MOST_PAIRS] or [(0, 0)]


def draw_pairs(frame: Frame, pairs: Sequence[Pair], stride: int) -> np.ndarray:
    return sheet([_panels(frame, i, j, stride) for i, j in pairs])


def _describe_pair(frame: Frame, i: int, j: int) -> str:
    status = Status(frame.status[i, j])
    if status == Status.FITTED:
        verdict = f"median error {frame.residuals_px[j, i]:.1f} px"
    else:
        verdict = status.name.lower().replace("_", " ")
    return f"{frame.views[j].camera} warped onto {frame.views[i].camera}: {verdict}"


def _panels(frame: Frame, i: int, j: int, stride: int) -> list[np.ndarray]:
    view = frame.views[i]
    other = frame.views[j]
    picture = _picture(view)
    other_picture = _picture(other)

    blend = cv2.addWeighted(picture, 0.5, warp(other_picture, frame.homographies[i, j]), 0.5, 0)
    if frame.status[i, j] == Status.FITTED:
        _ids, here, there = np.intersect1d(view.person_ids, other.person_ids, return_indices=True)
        landed = transfer(normalise(other.points_xy[there], other.shape_hw), frame.homographies[j, i])
        draw_lines(blend, view.points_xy[here], to_pixels(landed, view.shape_hw), YELLOW)
        draw_circles(blend, view.points_xy[here], _HEAD_PX, GREEN)

    matching = tinted(picture, frame.matching[i, j], GREEN, stride)
    matching = tinted(matching, frame.unmatched[i, j], RED, stride)
    draw_circles(other_picture, other.points_xy, _HEAD_PX, GREEN)
    return [
        captioned(other_picture, f"{other.camera}: {other.count} people"),
        captioned(blend, _describe_pair(frame, i, j)),
        captioned(matching, f"{view.camera}: seen by {other.camera} (green) or not (red)"),
    ]


def _picture(view: View) -> np.ndarray:
    """The view's photo, dimmed outside its region of interest."""
    image = view.image
    if image is None:
        image = blank_picture(view.shape_hw)
    roi = view.roi
    return image if roi is None else np.where(roi[..., None], image, image // 3)
