"""How a picture is padded for a network."""

import cv2
import numpy as np

SIDE_MULTIPLE_PX = 32  # A network's input has sides that are multiples of this, the coarsest stride.
PAD_RGB = (124, 116, 104)  # ImageNet's mean, which the backbone sees as zero.


def padded(rgb: np.ndarray, multiple_px: int = SIDE_MULTIPLE_PX) -> np.ndarray:
    """A whole picture as a network takes it: padded below and on the right."""
    below, right = (-side % multiple_px for side in rgb.shape[:2])
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_RGB)
