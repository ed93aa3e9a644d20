"""Masks that say where to count: a region of interest, and named zones within it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gtbuild.errors import GtbuildError
from gtbuild.images import load_photo
from gtbuild_models.counter import CrowdMap

ASPECT_RATIO_TOLERANCE = 0.02


class Regions:
    """`roi` and each of `zones` is an (H, W) boolean mask. Zones may overlap, and end where `roi` ends."""

    def __init__(self, roi: np.ndarray | None, zones: Mapping[str, np.ndarray]) -> None:
        self.roi = roi
        self.zones = {name: _cut_to(roi, zone) for name, zone in zones.items()}
        for name, zone in self.zones.items():
            if not zone.any():
                raise GtbuildError(f"The zone {name} lies outside --roi, so nobody would be counted in it.")

    def apply(self, path: Path, crowd: CrowdMap) -> tuple[CrowdMap, dict[str, float]]:
        """The map of the picture in `path` within the region of interest, and the count of each zone."""
        zone_counts = {}
        for name, zone in self.zones.items():
            check_mask_fits(path, crowd.shape_hw, zone)
            zone_counts[name] = crowd.within(zone).count
        if self.roi is None:
            return crowd, zone_counts
        check_mask_fits(path, crowd.shape_hw, self.roi)
        return crowd.within(self.roi), zone_counts


def _cut_to(roi: np.ndarray | None, zone: np.ndarray) -> np.ndarray:
    """The part of a zone that is in the region, at the size of the finer of the two masks."""
    if roi is None or not same_proportions(roi.shape, zone.shape):  # The photo then refuses one of them.
        return zone
    coarse, fine = sorted([roi, zone], key=np.size)
    stretched = cv2.resize(coarse.astype(np.uint8), fine.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return fine & stretched.astype(bool)


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool: true wherever a picture is not black. JPEG's ripples around an edge count as black."""
    brightness = load_photo(path).rgb.max(axis=2)
    with Image.open(path) as picture:
        if picture.has_transparency_data and np.array(picture.convert("RGBA"))[..., 3].min() < 128:
            raise GtbuildError(f"{path}: is partly transparent. Paint the region white, on opaque black.")
    if not brightness.any():
        raise GtbuildError(f"{path}: is all black, so nobody would be counted. Paint the region white.")
    return brightness > brightness.max() // 2


def same_proportions(shape_hw: Sequence[int], other_hw: Sequence[int]) -> bool:
    return abs(shape_hw[1] * other_hw[0] / (shape_hw[0] * other_hw[1]) - 1) <= ASPECT_RATIO_TOLERANCE


def check_mask_fits(path: Path | str, shape_hw: tuple[int, int], mask: np.ndarray) -> None:
    if not same_proportions(shape_hw, mask.shape):
        raise GtbuildError(
            f"{path}: has other proportions than the {mask.shape[1]} x {mask.shape[0]} mask. "
            "Give a mask drawn on this camera's picture."
        )
