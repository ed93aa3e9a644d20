"""Better boxes from two cuts of each head, its click, and the other heads of its photo.

Each of these errs in its own way, so a weighted mean beats any one. The weights were chosen on
photos with drawn boxes.
"""

from typing import NamedTuple

import numpy as np

from gtbuild.scale.expectation import Ellipses

# A click's share in the centre of the second cut's patch, and in that of the final box.
CLICK_WEIGHT_IN_PATCH = 0.5
CLICK_WEIGHT_IN_BOX = 0.1
# The share of the photo's mean shape in each box's shape. A photo's heads are seen from one angle.
PHOTO_SHAPE_WEIGHT = 0.25
# The fine cut's boxes are a little smaller than drawn ones.
GROWTH = 1.015


class Boxes(NamedTuple):
    centres_xy: np.ndarray  # (N, 2)
    sizes_px: np.ndarray  # (N,): the side of the square with the same area
    log_aspects: np.ndarray  # (N,): ln(height / width)

    @classmethod
    def from_corners(cls, corners: np.ndarray) -> Boxes:
        """`corners` is (N, 4): x0, y0, x1, y1."""
        widths, heights = (corners[:, 2:] - corners[:, :2]).T
        return cls((corners[:, :2] + corners[:, 2:]) / 2, np.sqrt(widths * heights), np.log(heights / widths))

    def corners(self) -> np.ndarray:
        stretch_xy = np.exp(self.log_aspects[:, None] * [-0.5, 0.5])
        half_sides_xy = self.sizes_px[:, None] * stretch_xy / 2
        return np.hstack([self.centres_xy - half_sides_xy, self.centres_xy + half_sides_xy])


def second_start(expected: Ellipses, first: Boxes, points_xy: np.ndarray) -> Ellipses:
    """Where the second cut starts. On the first one's box, it would repeat that cut's errors."""
    centres_xy = _blend(first.centres_xy, points_xy, CLICK_WEIGHT_IN_PATCH)
    return Ellipses(centres_xy, np.sqrt(expected.sizes_px * first.sizes_px))


def refined(cut: Boxes, points_xy: np.ndarray, photo_log_aspect: float) -> Boxes:
    """The cuts' boxes, drawn towards their (N, 2) clicks and towards the photo's mean shape."""
    centres_xy = _blend(cut.centres_xy, points_xy, CLICK_WEIGHT_IN_BOX)
    log_aspects = _blend(cut.log_aspects, photo_log_aspect, PHOTO_SHAPE_WEIGHT)
    return Boxes(centres_xy, GROWTH * cut.sizes_px, log_aspects)


def _blend(own: np.ndarray, other: np.ndarray | float, other_weight: float) -> np.ndarray:
    return own + other_weight * (other - own)
