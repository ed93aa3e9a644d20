"""Read a photo around heads at any scale, at a cost that does not depend on the scale."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit


class Pyramid(NamedTuple):
    """A photo and its repeated halvings, one after the other in a flat array of RGBA words."""

    pixels: np.ndarray  # (all levels' pixels,) uint32
    starts: np.ndarray  # (levels + 1,): where each level begins in `pixels`
    shapes_hw: np.ndarray  # (levels, 2)

    @property
    def shape_hw(self) -> tuple[int, int]:
        return int(self.shapes_hw[0, 0]), int(self.shapes_hw[0, 1])


def build_pyramid(image_rgb: np.ndarray) -> Pyramid:
    """Halve an (H, W, 3) uint8 photo until its shorter side is one pixel."""
    level_count = min(image_rgb.shape[:2]).bit_length()
    shapes_hw = np.array(image_rgb.shape[:2]) // 2 ** np.arange(level_count)[:, None]
    starts = np.append(0, shapes_hw.prod(axis=1).cumsum())
    # A sample on the last row reads one row further, with a weight of zero.
    pixels = np.empty(starts[-1] + 2 * shapes_hw[0, 1], "<u4")
    pixels[starts[-1] :] = 0
    levels = [
        pixels[start : start + height * width].view(np.uint8).reshape(height, width, 4)
        for start, (height, width) in zip(starts.tolist(), shapes_hw.tolist(), strict=False)
    ]
    cv2.cvtColor(image_rgb, cv2.COLOR_RGB2RGBA, dst=levels[0])
    for fine, coarse in pairwise(levels):
        height, width = coarse.shape[:2]
        cv2.resize(fine[: 2 * height, : 2 * width], (width, height), dst=coarse, interpolation=cv2.INTER_AREA)
    return Pyramid(pixels, starts, shapes_hw)


def sample(
    pyramid: Pyramid, centres_xy: np.ndarray, scales_px: np.ndarray, pattern_xy: np.ndarray, blur: float
) -> np.ndarray:
    """Return (S, M, 3, N) float32 colours at `centres_xy[n] + scales_px[s, n] * pattern_xy[m]`.

    They come from the coarsest level whose pixels are at most `blur` scales wide. Colours are luma and
    two chroma differences, each 255 wide. Beyond the photo, its border repeats.
    """
    levels = np.log2(np.maximum(scales_px * blur, 1)).astype(np.int64, order="C")
    levels = np.minimum(levels, len(pyramid.shapes_hw) - 1)
    centres = np.ascontiguousarray(centres_xy, np.float32)
    scales = np.ascontiguousarray(scales_px, np.float32)
    pattern = np.ascontiguousarray(pattern_xy, np.float32)
    colours = np.empty((len(scales), len(pattern), 3, len(centres)), np.float32)
    _sample(*pyramid, centres, scales, levels, pattern, colours)
    return colours


@njit(cache=True, fastmath=True)
def _sample(
    pixels: np.ndarray,
    starts: np.ndarray,
    shapes_hw: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    levels: np.ndarray,
    pattern: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Bilinear sampling. Only the loop that fetches pixels is scalar; the compiler vectorises the others."""
    heads = len(centres)
    zero = np.float32(0)
    one = np.float32(1)
    # Each head's place and scale on its level, and that level's layout.
    centre_x = np.empty(heads, np.float32)
    centre_y = np.empty(heads, np.float32)
    scale = np.empty(heads, np.float32)
    last_x = np.empty(heads, np.float32)
    last_y = np.empty(heads, np.float32)
    start = np.empty(heads, np.uint32)
    width = np.empty(heads, np.uint32)
    # Each head's current sample: the four pixels around it, and their shares.
    top_left = np.empty(heads, np.uint32)
    right_share = np.empty(heads, np.float32)
    lower_share = np.empty(heads, np.float32)
    corners = np.empty((4, heads), np.uint32)
    for ring in range(len(scales)):
        for head in range(heads):
            level = levels[ring, head]
            shrink = np.float32(1 / (1 << level))
            centre_x[head] = centres[head, 0] * shrink - 0.5
            centre_y[head] = centres[head, 1] * shrink - 0.5
            scale[head] = scales[ring, head] * shrink
            last_x[head] = shapes_hw[level, 1] - 1
            last_y[head] = shapes_hw[level, 0] - 1
            start[head] = starts[level]
            width[head] = shapes_hw[level, 1]
        for point in range(len(pattern)):
            step_x = pattern[point, 0]
            step_y = pattern[point, 1]
            for head in range(heads):
                x = min(max(centre_x[head] + scale[head] * step_x, zero), last_x[head])
                y = min(max(centre_y[head] + scale[head] * step_y, zero), last_y[head])
                right_share[head] = x - np.float32(np.uint32(x))
                lower_share[head] = y - np.float32(np.uint32(y))
                top_left[head] = start[head] + np.uint32(y) * width[head] + np.uint32(x)
            for head in range(heads):
                above = top_left[head]
                below = above + width[head]
                corners[0, head] = pixels[above]
                corners[1, head] = pixels[above + np.uint32(1)]
                corners[2, head] = pixels[below]
                corners[3, head] = pixels[below + np.uint32(1)]
            for head in range(heads):
                red = green = blue = zero
                for corner in range(4):
                    across = right_share[head] if corner & 1 else one - right_share[head]
                    down = lower_share[head] if corner & 2 else one - lower_share[head]
                    weight = across * down
                    red += weight * np.float32(np.uint8(corners[corner, head]))
                    green += weight * np.float32(np.uint8(corners[corner, head] >> 8))
                    blue += weight * np.float32(np.uint8(corners[corner, head] >> 16))
                colours[ring, point, 0, head] = np.float32(0.25) * (red + blue) + np.float32(0.5) * green
                colours[ring, point, 1, head] = np.float32(0.5) * (red - green)
                colours[ring, point, 2, head] = np.float32(0.5) * (blue - green)
