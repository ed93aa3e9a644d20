"""Maps and heads drawn over photos."""

import math

import cv2
import numpy as np

SCALE_SQUARE_PX = 100  # A heat map's scale gives the heads in a square of this side.
_FULL_COLOUR_QUANTILE = 0.999
_LEAST_FULL_HEADS = 10  # In that square. It keeps faint noise on an empty scene from looking crowded.
_ROUND_STEPS = (1, 2, 4, 6, 10)
_OPACITY = np.float32(0.6)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE = (255, 255, 255)
_BLACK = (0, 0, 0)
_HEAD_COLOUR = (0, 255, 64)
_SUBPIXEL_BITS = 4  # OpenCV draws at whole numbers, of which this many bits are a fraction.


def full_colour_heads(density: np.ndarray) -> float:
    """The top of the colour scale for a map of heads per pixel: a round number of heads per square."""
    heads = max(np.quantile(density, _FULL_COLOUR_QUANTILE) * SCALE_SQUARE_PX**2, _LEAST_FULL_HEADS)
    power_of_ten = 10 ** math.floor(math.log10(heads))
    return min(step * power_of_ten for step in _ROUND_STEPS if step * power_of_ten >= heads)


def heat_map(
    rgb: np.ndarray, density: np.ndarray, count: float, full_heads: float | None = None
) -> np.ndarray:
    """An (H, W, 3) photo under a density map, with the count and the colour scale in two corners.

    `density` is (h, w), in heads per pixel, and is stretched over the photo. `full_heads` is the top of
    the scale, as `full_colour_heads` gives it. Colour follows the square root, so thin crowds show too.
    """
    full_heads = full_heads or full_colour_heads(density)
    share = np.clip(density * (SCALE_SQUARE_PX**2 / full_heads), 0, 1)
    level = cv2.resize(np.sqrt(share, dtype=np.float32), rgb.shape[1::-1])
    picture = _overlay(rgb, level, np.minimum(2 * level, _OPACITY))
    ticks = ["0", f"{full_heads / 4:g}", f"{full_heads:g}"]
    _draw_scale(picture, f"heads per {SCALE_SQUARE_PX} x {SCALE_SQUARE_PX} px", ticks)
    _draw_count(picture, count)
    return picture


def weight_map(rgb: np.ndarray, weights: np.ndarray, region: np.ndarray, count: float) -> np.ndarray:
    """The photo's (h, w) region under its (h, w) weights, from blue (0) to red (1), with a count."""
    size_wh = rgb.shape[1::-1]
    picture = _overlay(rgb, cv2.resize(weights, size_wh), cv2.resize(region * _OPACITY, size_wh))
    _draw_scale(picture, "weight of this camera", ["0", "0.5", "1"])
    _draw_count(picture, count)
    return picture


def head_picture(rgb: np.ndarray, points_xy: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The photo with a circle around each head, as wide as its size, and the number of heads."""
    picture = rgb.copy()
    # OpenCV puts whole numbers at the centres of pixels, where we put their corners.
    centres_xy = np.round((points_xy - 0.5) * 2**_SUBPIXEL_BITS).astype(int).tolist()
    radii = np.round(np.minimum(sizes, max(rgb.shape)) / 2 * 2**_SUBPIXEL_BITS).astype(int).tolist()
    for colour, thickness in ((_BLACK, 2), (_HEAD_COLOUR, 1)):  # The dark rim shows on bright photos.
        for centre_xy, radius in zip(centres_xy, radii, strict=True):
            cv2.circle(picture, centre_xy, radius, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    _draw_count(picture, len(points_xy))
    return picture


def _overlay(rgb: np.ndarray, level: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(rgb, _colours(level), 1 - opacity, opacity)


def _colours(level: np.ndarray) -> np.ndarray:
    """(h, w) levels from 0 to 1 as (h, w, 3) RGB."""
    colours_bgr = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_TURBO)
    return cv2.cvtColor(colours_bgr, cv2.COLOR_BGR2RGB)


def _draw_count(picture: np.ndarray, count: float) -> None:
    label = f"{count:.0f}"
    font_scale = max(min(picture.shape[:2]) / 500, 0.4)
    margin = round(8 * font_scale)
    width, height = cv2.getTextSize(label, _FONT, font_scale, thickness=2)[0]
    picture[: height + 2 * margin, : width + 2 * margin] = 0
    cv2.putText(picture, label, (margin, height + margin), _FONT, font_scale, _WHITE, thickness=2)


def _draw_scale(picture: np.ndarray, title: str, ticks: list[str]) -> None:
    """A colour bar in the lower right corner. `ticks` label its start, middle and end."""
    font_scale = max(min(picture.shape[:2]) / 1200, 0.4)
    bar_width, line_height = cv2.getTextSize(title, _FONT, font_scale, thickness=1)[0]
    margin = line_height // 2
    line_step = line_height + margin
    panel = np.zeros((3 * line_step + margin, bar_width + 2 * margin, 3), np.uint8)
    height, width, _ = panel.shape
    if 2 * height > picture.shape[0] or width > picture.shape[1]:
        return  # It would hide most of so small a picture.
    cv2.putText(panel, title, (margin, line_step), _FONT, font_scale, _WHITE, lineType=cv2.LINE_AA)
    panel[line_step + margin : 2 * line_step, margin:-margin] = _colours(np.linspace([0], [1], bar_width).T)
    for place, tick in zip((0, 0.5, 1), ticks, strict=True):
        tick_width = cv2.getTextSize(tick, _FONT, font_scale, thickness=1)[0][0]
        left = margin + round(place * (bar_width - tick_width))
        cv2.putText(panel, tick, (left, 3 * line_step), _FONT, font_scale, _WHITE, lineType=cv2.LINE_AA)
    picture[-height:, -width:] = panel
