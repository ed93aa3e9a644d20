"""What the small neural networks of this package share. They are run by numpy, without torch."""

from functools import cache
from pathlib import Path

import numpy as np

# Of luma and the two chroma differences, in typical photos. The networks' inputs are normalised by them.
COLOUR_MEAN = np.array([110, 0, 0], np.float32)
COLOUR_SPREAD = np.array([40, 20, 20], np.float32)


def weights_file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")


@cache
def load_weights(name: str) -> dict[str, np.ndarray]:
    with np.load(weights_file(name), allow_pickle=False) as file:
        return {layer: values.astype(np.float32) for layer, values in file.items()}


def windows(features: np.ndarray, length: int, stride: int = 1) -> np.ndarray:
    """View (R, F, M) as (windows, length * F, M). A matrix product with it is a convolution along R."""
    features = np.ascontiguousarray(features)
    rows, width, columns = features.shape
    shape = ((rows - length) // stride + 1, length * width, columns)
    line_bytes = columns * features.itemsize
    strides = (stride * width * line_bytes, line_bytes, features.itemsize)
    return np.ndarray(shape, features.dtype, features, strides=strides)
