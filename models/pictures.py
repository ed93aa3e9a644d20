"""Maps drawn over photos."""

import cv2
import numpy as np

_FULL_COLOUR_QUANTILE = 0.999
_LEAST_FULL_DENSITY = 1e-3  # Heads per pixel. It keeps faint noise on an empty scene from looking crowded.
_OPACITY = np.float32(0.6)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def heat_map(rgb: np.ndarray, density: np.ndarray, count: float) -> np.ndarray:
    """An (H, W, 3) photo under its (H, W) density map, with the count in a corner."""
    full_density = max(np.quantile(density, _FULL_COLOUR_QUANTILE), _LEAST_FULL_DENSITY)
    level = np.sqrt(np.minimum(density / full_density, 1), dtype=np.float32)
    return _overlay(rgb, level, np.minimum(2 * level, _OPACITY), count)


def weight_map(rgb: np.ndarray, weights: np.ndarray, region: np.ndarray, count: float) -> np.ndarray:
    """The photo's (h, w) region under its (h, w) weights, from blue (0) to red (1), with a count."""
    size_wh = rgb.shape[1::-1]
    return _overlay(rgb, cv2.resize(weights, size_wh), cv2.resize(region * _OPACITY, size_wh), count)


def _overlay(rgb: np.ndarray, level: np.ndarray, opacity: np.ndarray, count: float) -> np.ndarray:
    colours_bgr = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_TURBO)
    picture = cv2.blendLinear(rgb, cv2.cvtColor(colours_bgr, cv2.COLOR_BGR2RGB), 1 - opacity, opacity)
    label = f"{count:.0f}"
    font_scale = max(min(rgb.shape[:2]) / 500, 0.4)
    margin = round(8 * font_scale)
    width, height = cv2.getTextSize(label, _FONT, font_scale, thickness=2)[0]
    picture[: height + 2 * margin, : width + 2 * margin] = 0
    return cv2.putText(picture, label, (margin, height + margin), _FONT, font_scale, (255,) * 3, thickness=2)
