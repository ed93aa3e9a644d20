"""Checks on a photo that arrives as an array."""

import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_PIXELS

# Resampled floats overshoot their range a little. Up to this many times white, they are still that range.
OVERSHOOT = 1.5
WHITE_8_BIT = 255
WHITE_16_BIT = 65535


def as_rgb(image: ArrayLike | None) -> np.ndarray:
    """Return (H, W, 3) uint8 from grey, RGB or RGBA of 0-255, 16 bits, or floats of 0-1."""
    if image is None:
        raise GtbuildError("the MRF methods need the photo; pass it, or use method 'knn' or 'fixed'")
    try:
        pixels = np.asarray(image)
    except ValueError as error:
        raise GtbuildError(f"the image must be an array of numbers ({error})") from None
    if pixels.dtype.kind not in "buif":
        raise GtbuildError(
            f"the image must be an array of numbers, not {type(image).__name__} of {pixels.dtype}"
        )
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise GtbuildError(f"the image must have shape (H, W), (H, W, 3) or (H, W, 4), not {np.shape(image)}")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise GtbuildError(f"an image of shape {pixels.shape} is over the limit of {MAX_PIXELS:,} pixels")
    if pixels.shape[2] < 3:
        return _as_bytes(pixels[..., :1]).repeat(3, axis=2)
    return _as_bytes(pixels[..., :3])


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    darkest = float(pixels.min())
    brightest = float(pixels.max())
    if not -0.5 < darkest <= brightest <= WHITE_16_BIT:
        raise GtbuildError(
            f"the image's values run from {darkest:g} to {brightest:g}; pass 0-255, 0-1 or 16-bit values"
        )
    white = _white_level(brightest, pixels.dtype)
    scaled = np.empty(pixels.shape, np.uint8)
    for row, values in zip(scaled, pixels, strict=True):  # By rows, to need no float copy of the photo.
        row[:] = np.rint(values * np.float32(WHITE_8_BIT / white)).clip(0, WHITE_8_BIT)
    return scaled


def _white_level(brightest: float, dtype: np.dtype) -> int:
    if brightest > OVERSHOOT * WHITE_8_BIT:
        return WHITE_16_BIT
    if brightest < OVERSHOOT and dtype.kind in "bf":
        return 1
    return WHITE_8_BIT
