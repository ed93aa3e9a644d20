"""One view warped onto another, with residual lines and the matching map."""

from itertools import permutations

import cv2
import numpy as np

from gtbuild.multiview.geometry import Status, normalise, to_pixels, transfer, warp
from gtbuild.reports.preview.drawing import captioned, draw_circles, draw_lines, sheet, tinted
from gtbuild.shards.frames import Frame, View
from gtbuild.shards.schema import Json

MOST_PAIRS = 6
GREEN, RED, YELLOW = (40, 255, 40), (255, 40, 40), (255, 235, 0)


def draw_frame(frame: Frame, settings: Json) -> np.ndarray:
    """A row for each view, paired with the view that shares most people with it."""
    shared = frame.matching.sum(axis=(2, 3))
    partner: dict[int, int] = {}
    for i, j in sorted(permutations(range(len(frame.views)), 2), key=lambda pair: -shared[pair]):
        partner.setdefault(i, j)
    pairs = sorted(partner.items())[:MOST_PAIRS] or [(0, 0)]
    return sheet([_draw_pair(frame, i, j, settings["stride"]) for i, j in pairs])


def _draw_pair(frame: Frame, i: int, j: int, stride: int) -> list[np.ndarray]:
    view, other = frame.views[i], frame.views[j]
    picture, other_picture = _picture(view), _picture(other)
    blend = cv2.addWeighted(picture, 0.5, warp(other_picture, frame.homographies[i, j]), 0.5, 0)
    status = Status(frame.status[i, j])
    verdict = status.name.lower().replace("_", " ")
    if status == Status.FITTED:
        _, here, there = np.intersect1d(view.person_ids, other.person_ids, return_indices=True)
        landed = transfer(normalise(other.points_xy[there], other.shape_hw), frame.homographies[j, i])
        draw_lines(blend, view.points_xy[here], to_pixels(landed, view.shape_hw), YELLOW)
        draw_circles(blend, view.points_xy[here], 5, GREEN)
        verdict = f"median error {frame.residuals_px[j, i]:.1f} px"
    marks = tinted(tinted(picture, frame.matching[i, j], GREEN, stride), frame.unmatched[i, j], RED, stride)
    draw_circles(other_picture, other.points_xy, 5, GREEN)
    return [
        captioned(other_picture, f"{other.camera}: {other.count} people"),
        captioned(blend, f"{other.camera} warped onto {view.camera}: {verdict}"),
        captioned(marks, f"{view.camera}: seen by {other.camera} (green) or not (red)"),
    ]


def _picture(view: View) -> np.ndarray:
    image, roi = view.image, view.roi
    image = np.full((*view.shape_hw, 3), 110, np.uint8) if image is None else image
    return image if roi is None else np.where(roi[..., None], image, image // 3)
