"""Drawing simple people on a plain ground."""

import cv2
import numpy as np

_SKIN = np.array([[236, 196, 164], [205, 150, 112], [150, 100, 70], [104, 68, 48]])
_HAIR = np.array([[24, 20, 20], [58, 38, 26], [110, 74, 40], [176, 146, 92]])
_SUBPIXEL_BITS = 4
# A drawn head is an ellipse with these radii, in head sizes.
HEAD_RADII_XY = (0.46, 0.54)


def backdrop(random: np.random.Generator, shape_hw: tuple[int, int]) -> np.ndarray:
    """An (H, W, 3) ground of one colour, with soft patches of light and shade."""
    patches = random.uniform(120, 165, 3) + random.normal(0, 7, (18, 32, 1))
    return cv2.resize(patches.astype(np.uint8), shape_hw[::-1], interpolation=cv2.INTER_CUBIC)


def looks(random: np.random.Generator, people: int) -> np.ndarray:
    """(N, 4, 3) colours: skin, hair, shirt and trousers."""
    clothes = random.uniform(20, 240, (2, people, 3)) * [[[1.0]], [[0.45]]]
    return np.stack([random.choice(_SKIN, people), random.choice(_HAIR, people), *clothes], axis=1)


def draw_people(
    image: np.ndarray, heads_xy: np.ndarray, feet_xy: np.ndarray, sizes_px: np.ndarray, colours: np.ndarray
) -> None:
    """Paint people in the order given, so put the farthest first."""
    for head, feet, size, (skin, hair, shirt, trousers) in zip(
        heads_xy, feet_xy, sizes_px, colours.tolist(), strict=True
    ):
        hip = (head + feet) / 2
        leg_radii = (0.36 * size, abs(feet[1] - hip[1]) * 0.6)
        for side in (-0.35, 0.35):
            _ellipse(image, (hip + feet) / 2 + (side * size, 0), leg_radii, trousers)
        torso = max(abs(hip[1] - head[1]) * 0.5, 0.6 * size)
        _ellipse(image, np.add(head, (0, 0.45 * size + torso)), (0.9 * size, torso), shirt)
        _ellipse(image, head, (HEAD_RADII_XY[0] * size, HEAD_RADII_XY[1] * size), hair)
        _ellipse(image, np.add(head, (0, 0.14 * size)), (0.36 * size, 0.4 * size), skin)


def _ellipse(
    image: np.ndarray, centre_xy: np.ndarray, radii: tuple[float, float], colour: list[float]
) -> None:
    # OpenCV counts from pixel centres, and takes fractions as fixed-point integers.
    x, y, across, down = (round(value * 2**_SUBPIXEL_BITS) for value in (*(centre_xy - 0.5), *radii))
    cv2.ellipse(image, (x, y), (across, down), 0, 0, 360, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
