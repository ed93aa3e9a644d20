"""Small drawing steps that previews and the audit share. Pictures are (H, W, 3) uint8 RGB."""

from collections.abc import Sequence

import cv2
import numpy as np

from gtbuild.images import resize

Colour = tuple[int, int, int]
WHITE = (255, 255, 255)
GREEN = (60, 255, 60)
RED = (255, 40, 40)
YELLOW = (255, 235, 0)
CYAN = (0, 229, 255)
PINK = (255, 60, 200)
BAND_COLOURS: tuple[Colour, ...] = (CYAN, GREEN, YELLOW, PINK)

BORDER_PX = 2
CAPTION_GREY = 24
_CAPTION_HEIGHT_PX = 24
_CAPTION_START_XY = (6, 17)
_FONT_SCALE = 0.48
_BLANK_GREY = 110
_SUBPIXEL_BITS = 4
_FURTHEST_PX = 1e5  # Further points would overflow OpenCV's integers.


def blank_picture(shape_hw: Sequence[int]) -> np.ndarray:
    """Stands in for the photo in a set of labels alone."""
    return np.full((*shape_hw, 3), _BLANK_GREY, np.uint8)


def zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    height = max(round(image.shape[0] * zoom), 1)
    width = max(round(image.shape[1] * zoom), 1)
    return resize(image, (height, width)).copy()


def draw_circles(
    image: np.ndarray,
    centres_xy: np.ndarray,
    diameters_px: np.ndarray | float,
    colour: Colour,
    thickness: int = 1,
) -> None:
    radii = np.broadcast_to(np.multiply(diameters_px, 2**_SUBPIXEL_BITS / 2), len(centres_xy))
    for centre, radius in zip(_fixed_point(centres_xy), radii.astype(int).tolist(), strict=True):
        cv2.circle(image, centre, radius, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_lines(image: np.ndarray, starts_xy: np.ndarray, ends_xy: np.ndarray, colour: Colour) -> None:
    for start, end in zip(_fixed_point(starts_xy), _fixed_point(ends_xy), strict=True):
        cv2.line(image, start, end, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def tinted(image: np.ndarray, strength: np.ndarray, colour: Colour, px_per_cell: float) -> np.ndarray:
    """Paint an (h, w) map of values in [0, 1] over a picture, cell for cell."""
    rows = _cell_of_each_pixel(image.shape[0], strength.shape[0], px_per_cell)
    columns = _cell_of_each_pixel(image.shape[1], strength.shape[1], px_per_cell)
    alpha = strength.astype(np.float32)[np.ix_(rows, columns)]
    return cv2.blendLinear(np.full(image.shape, colour, np.uint8), image, alpha, 1 - alpha)


def captioned(image: np.ndarray, text: str) -> np.ndarray:
    strip = np.full((_CAPTION_HEIGHT_PX, image.shape[1], 3), CAPTION_GREY, np.uint8)
    cv2.putText(strip, text, _CAPTION_START_XY, cv2.FONT_HERSHEY_SIMPLEX, _FONT_SCALE, WHITE, 1, cv2.LINE_AA)
    return np.vstack([strip, image])


def sheet(rows: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Lay out panels, which have one height within a row, each in a black border."""
    border = ((BORDER_PX, BORDER_PX), (BORDER_PX, BORDER_PX), (0, 0))
    strips = [np.hstack([np.pad(panel, border) for panel in row]) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    return np.vstack([np.pad(strip, ((0, 0), (0, width - strip.shape[1]), (0, 0))) for strip in strips])


def _cell_of_each_pixel(pixels: int, cells: int, px_per_cell: float) -> np.ndarray:
    centres = np.arange(pixels) + 0.5
    return np.minimum((centres / px_per_cell).astype(int), cells - 1)


def _fixed_point(points_xy: np.ndarray) -> list[list[int]]:
    # OpenCV counts from pixel centres, and takes fractions as fixed-point integers.
    from_centres = np.clip(points_xy, -_FURTHEST_PX, _FURTHEST_PX) - 0.5
    return (from_centres * 2**_SUBPIXEL_BITS).round().astype(int).tolist()
