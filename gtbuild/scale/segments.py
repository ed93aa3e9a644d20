"""From segments on patches to boxes and an instance map on the photo."""

from typing import NamedTuple

import cv2
import numpy as np

from gtbuild.scale.patches import PatchGrid

# People leave a little room when they draw a box around a head.
BOX_MARGIN = 1.07
# A filled ellipse is this many standard deviations wide.
ELLIPSE_WIDTH_IN_SDS = 4
# A segment that covers less of the expected ellipse has found no head, and the ellipse stands in for it.
MIN_AREA_SHARE = 0.1
# In patch pixels. Rounds off the corners of the superpixels.
OUTLINE_BLUR = 1.0


class Segments(NamedTuple):
    """A batch of n heads after the cut."""

    grid: PatchGrid
    heads: np.ndarray  # (n,) indices
    centres_xy: np.ndarray  # (n, 2), of the patches
    sizes_px: np.ndarray  # (n,), the expected sizes that set the patches' scale
    masks: np.ndarray  # (pixels, n) bool
    log_odds: np.ndarray  # (pixels, n), the unary term


def segment_boxes(segments: Segments) -> np.ndarray:
    """Return (n, 4) corners in the photo: the box of the ellipse with each segment's mean and variance.

    Unlike the segment's extremes, this hardly moves with one stray superpixel.
    """
    grid = segments.grid
    masks = _masks_or_ellipses(segments)
    areas = masks.sum(axis=0)[:, None]
    means_xy = masks.T @ grid.offsets_xy / areas
    within_pixel = grid.pixel_size_xy**2 / 12  # The variance of a uniform distribution.
    variances_xy = masks.T @ np.square(grid.offsets_xy) / areas - np.square(means_xy) + within_pixel
    half_sides_xy = BOX_MARGIN * ELLIPSE_WIDTH_IN_SDS / 2 * np.sqrt(variances_xy)
    corners = np.hstack([means_xy - half_sides_xy, means_xy + half_sides_xy])
    return np.tile(segments.centres_xy, 2) + corners * segments.sizes_px[:, None]


def _masks_or_ellipses(segments: Segments) -> np.ndarray:
    """(pixels, n) float32 of zeros and ones, none of them empty."""
    masks = segments.masks.astype(np.float32)
    ellipse = segments.grid.radii < 1 / BOX_MARGIN
    masks[:, masks.sum(axis=0) < MIN_AREA_SHARE * ellipse.sum()] = ellipse
    return masks


class InstanceMap:
    """`labels` is (H, W) int32: the head of each pixel, or -1. Of two claims, the higher log odds win."""

    def __init__(self, shape_hw: tuple[int, int]) -> None:
        self.labels = np.full(shape_hw, -1, np.int32)
        self._log_odds = np.full(shape_hw, -np.inf, np.float32)

    def paint(self, segments: Segments, boxes: np.ndarray, numbers: np.ndarray) -> None:
        """Give each of the (n,) `numbers` the pixels whose centres lie in its segment and in its box."""
        grid = segments.grid
        masks = np.ascontiguousarray(_masks_or_ellipses(segments).T).reshape(-1, grid.side, grid.side)
        log_odds = np.ascontiguousarray(segments.log_odds.T).reshape(masks.shape)
        pixel_boxes = np.ceil(boxes - 0.5).astype(int)
        # Each affine map takes a pixel of the box onto the patch. OpenCV counts from pixel centres.
        zooms_xy = 1 / (grid.pixel_size_xy * segments.sizes_px[:, None])
        to_patches = np.zeros((len(boxes), 2, 3))
        to_patches[:, [0, 1], [0, 1]] = zooms_xy
        to_patches[:, :, 2] = (pixel_boxes[:, :2] + 0.5 - segments.centres_xy) * zooms_xy + (
            grid.side - 1
        ) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for head, (left, top, right, bottom) in enumerate(pixel_boxes.tolist()):
            size_wh = (right - left, bottom - top)
            smooth = cv2.GaussianBlur(masks[head], (0, 0), OUTLINE_BLUR)
            cover = cv2.warpAffine(smooth, to_patches[head], size_wh, flags=flags)
            claims = cv2.warpAffine(log_odds[head], to_patches[head], size_wh, flags=flags)
            best_claims = self._log_odds[top:bottom, left:right]
            won = (cover > 0.5) & (claims > best_claims)
            best_claims[won] = claims[won]
            self.labels[top:bottom, left:right][won] = numbers[head]

    def mark_clicks(self, points_xy: np.ndarray, numbers: np.ndarray) -> None:
        """A clicked pixel is its head's, however small the head. Of clicks on one pixel, the first wins."""
        columns, rows = points_xy.astype(int).T
        self.labels[rows, columns] = np.iinfo(np.int32).max
        np.minimum.at(self.labels, (rows, columns), numbers)
