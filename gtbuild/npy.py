"""Arrays as the contents of .npy files."""

import io

import numpy as np


def npy_bytes(array: np.ndarray) -> bytes:
    """The array in float32, which is what networks take."""
    file = io.BytesIO()
    np.save(file, array.astype(np.float32, copy=False))
    return file.getvalue()
