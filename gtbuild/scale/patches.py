"""Small square views of heads, each resampled so that the head's expected outline is the same circle.

So a head of 300 px costs what one of 30 px does. Arrays are (pixels, ..., N), with heads last, which
lets the compiler work on many heads at once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gtbuild.scale.pyramid import Pyramid, sample

# The side of a patch, in expected head sizes.
SPAN = 1.8
# Heads are a little taller than wide. The product is 1, so areas are kept.
STRETCH_XY = np.array([0.94, 1 / 0.94])
# A patch is read from a pyramid level whose pixels are at most this many patch pixels wide.
PATCH_BLUR = 1.4


@dataclass(frozen=True)
class PatchGrid:
    """How finely a head is looked at."""

    side: int  # In patch pixels.
    seeds_per_side: int  # Of the superpixels.
    slic_passes: int
    heads_per_batch: int  # Few enough for the processor's cache.
    weights: str  # The name of the fitted network that reads patches of this side.
    also_mirrored: bool = False  # Whether that network also reads the mirror image, to average out noise.

    @cached_property
    def pixels_xy(self) -> np.ndarray:
        """(pixels, 2): each pixel's centre, in patch pixels from the patch's centre, row by row."""
        rows, columns = np.indices((self.side, self.side), np.float32).reshape(2, -1)
        return np.column_stack([columns, rows]) - (self.side - 1) / 2

    @cached_property
    def pixel_size_xy(self) -> np.ndarray:
        """The width and height of a patch pixel, in head sizes."""
        return STRETCH_XY * SPAN / self.side

    @cached_property
    def offsets_xy(self) -> np.ndarray:
        """(pixels, 2): `pixels_xy` in head sizes."""
        return (self.pixels_xy * self.pixel_size_xy).astype(np.float32)

    @cached_property
    def radii(self) -> np.ndarray:
        """(pixels, 1): each pixel's distance from the centre. It is 1 on the expected outline."""
        return np.linalg.norm(self.pixels_xy, axis=1, keepdims=True) * (2 * SPAN / self.side)


COARSE = PatchGrid(side=16, seeds_per_side=8, slic_passes=1, heads_per_batch=128, weights="coarse_mask")
FINE = PatchGrid(
    side=48, seeds_per_side=16, slic_passes=2, heads_per_batch=32, weights="fine_mask", also_mirrored=True
)


def sample_patches(
    pyramid: Pyramid, centres_xy: np.ndarray, sizes_px: np.ndarray, offsets_xy: np.ndarray
) -> np.ndarray:
    """Return (pixels, 3, N) colours at a square grid of (pixels, 2) offsets, given in head sizes."""
    pixel_size = SPAN / np.sqrt(len(offsets_xy))
    return sample(pyramid, centres_xy, sizes_px[None], offsets_xy, PATCH_BLUR * pixel_size)[0]
