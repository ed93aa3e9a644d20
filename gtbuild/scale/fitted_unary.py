"""A small U-Net that gives each pixel of a patch its log odds of being the head."""

from functools import cache

import cv2
import numpy as np

from gtbuild.scale.network import COLOUR_MEAN, COLOUR_SPREAD, load_weights, windows
from gtbuild.scale.patches import PatchGrid

# The network corrects the expected ellipse, whose log odds are this at the centre and 0 on its outline.
ELLIPSE_LOG_ODDS = 6.0
# Three colours, the watershed ownership, and the distance from the centre.
INPUTS = 5


def fitted_log_odds(colours: np.ndarray, ownership: np.ndarray, grid: PatchGrid) -> np.ndarray:
    """Return (pixels, N) log odds for (pixels, 3, N) colours and (pixels, N) watershed ownership."""
    side = grid.side
    heads = colours.shape[-1]
    inputs = np.empty((side * side, INPUTS, heads), np.float32)
    inputs[:, :3] = (colours - COLOUR_MEAN[:, None]) / COLOUR_SPREAD[:, None]
    inputs[:, 3] = ownership
    inputs[:, 4] = grid.radii
    pictures = inputs.reshape(side, side, -1, heads).swapaxes(1, 2)  # (rows, channels, columns, N)
    weights = load_weights(grid.weights)
    half_size = u_net(pictures, weights)  # (side / 2, side / 2, N)
    if grid.also_mirrored:
        half_size += u_net(pictures[:, :, ::-1], weights)[:, ::-1]
        half_size /= 2
    doubling = doubling_matrix(side // 2)
    corrections = doubling @ (doubling @ half_size).reshape(side // 2, -1)
    return corrections.reshape(-1, heads) + ELLIPSE_LOG_ODDS * (1 - grid.radii)


def u_net(inputs: np.ndarray, weights: dict[str, np.ndarray]) -> np.ndarray:
    """Map (rows, channels, columns, N) to (rows / 2, columns / 2, N). The weights say which layers exist."""

    def layer(name: str, features: np.ndarray, stride: int = 1) -> np.ndarray:
        hidden = _convolve(features, weights[name], stride)
        hidden += weights[f"{name}_bias"][:, None, None]
        return np.maximum(hidden, 0, out=hidden)

    skips: list[np.ndarray] = []
    hidden = inputs
    while f"down{len(skips)}" in weights:
        level = len(skips)
        hidden = layer(f"down{level}", hidden, stride=2)
        if f"same{level}" in weights:
            hidden = layer(f"same{level}", hidden)
        skips.append(hidden)
    for level in reversed(range(len(skips) - 1)):
        hidden = layer(f"up{level}", hidden)
        hidden = hidden.repeat(2, axis=0).repeat(2, axis=2) + skips[level]
    hidden = layer("last", hidden)
    rows, channels, columns, heads = hidden.shape
    outputs = weights["output"] @ hidden.reshape(rows, channels, -1) + weights["output_bias"]
    return outputs.reshape(rows, columns, heads)


def _convolve(features: np.ndarray, filters: np.ndarray, stride: int) -> np.ndarray:
    """A 3 x 3 convolution with zero padding. `filters` is (outputs, 3 * 3 * channels)."""
    rows, channels, columns, heads = features.shape
    # Each row beside its left and right neighbours. The rows above and below are then a view.
    shifted = np.zeros((rows + 2, 3, channels, columns // stride, heads), np.float32)
    shifted[1:-1, 0, :, 1:] = features[:, :, stride - 1 : -1 : stride]
    shifted[1:-1, 1] = features[:, :, ::stride]
    right = features[:, :, 1::stride]
    shifted[1:-1, 2, :, : right.shape[2]] = right
    outputs = filters @ windows(shifted.reshape(rows + 2, 3 * channels, -1), 3, stride)
    return outputs.reshape(rows // stride, len(filters), columns // stride, heads)


@cache
def doubling_matrix(length: int) -> np.ndarray:
    """(2 * length, length): linear interpolation to twice as many pixels."""
    return cv2.resize(np.eye(length, dtype=np.float32), (length, 2 * length), interpolation=cv2.INTER_LINEAR)
