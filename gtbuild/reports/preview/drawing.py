"""Small drawing steps that previews and the audit share."""

from collections.abc import Sequence

import cv2
import numpy as np

from gtbuild.images import resize

Colour = tuple[int, int, int]
BAND_COLOURS: tuple[Colour, ...] = ((0, 229, 255), (60, 255, 60), (255, 235, 0), (255, 60, 200))
_SUBPIXEL_BITS = 4


def zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    return resize(image, (max(round(image.shape[0] * zoom), 1), max(round(image.shape[1] * zoom), 1))).copy()


def draw_circles(
    image: np.ndarray, centres_xy: np.ndarray, diameters_px: np.ndarray | float, colour: Colour
) -> None:
    radii = np.broadcast_to(np.multiply(diameters_px, 2**_SUBPIXEL_BITS / 2), len(centres_xy))
    for centre, radius in zip(_fixed_point(centres_xy), radii.astype(int).tolist(), strict=True):
        cv2.circle(image, centre, radius, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_lines(image: np.ndarray, starts_xy: np.ndarray, ends_xy: np.ndarray, colour: Colour) -> None:
    for start, end in zip(_fixed_point(starts_xy), _fixed_point(ends_xy), strict=True):
        cv2.line(image, start, end, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def tinted(image: np.ndarray, strength: np.ndarray, colour: Colour, px_per_cell: float) -> np.ndarray:
    """Paint a map of values in [0, 1] over a picture, cell for cell."""
    rows, columns = (
        np.minimum(((np.arange(length) + 0.5) / px_per_cell).astype(int), cells - 1)
        for length, cells in zip(image.shape, strength.shape, strict=False)
    )
    alpha = strength.astype(np.float32)[np.ix_(rows, columns)]
    return cv2.blendLinear(np.full(image.shape, colour, np.uint8), image, alpha, 1 - alpha)


def captioned(image: np.ndarray, text: str) -> np.ndarray:
    strip = np.full((24, image.shape[1], 3), 24, np.uint8)
    cv2.putText(strip, text, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.48, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([strip, image])


def sheet(rows: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Lay out panels, which have one height within a row."""
    strips = [np.hstack([np.pad(panel, ((2, 2), (2, 2), (0, 0))) for panel in row]) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    return np.vstack([np.pad(strip, ((0, 0), (0, width - strip.shape[1]), (0, 0))) for strip in strips])


def _fixed_point(points_xy: np.ndarray) -> list[list[int]]:
    # OpenCV counts from pixel centres, and takes fractions as fixed-point integers.
    return ((np.clip(points_xy, -1e5, 1e5) - 0.5) * 2**_SUBPIXEL_BITS).round().astype(int).tolist()
