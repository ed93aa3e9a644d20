"""The one crop pipeline: a random window of a picture, with its heads and their density maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gtbuild.density import assign_bands, band_maps
from gtbuild.shards.frames import View
from gtbuild_models.data.photo_cache import DecodedPhoto
from gtbuild_models.engine.recipe import BaseRecipe
from gtbuild_models.padding import PAD_RGB

_TINT_SHARE = 0.3  # Each colour's own gain varies by this share of what the exposure does.


class Crop(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    bands: np.ndarray  # (4, H / stride, W / stride) heads per cell, smallest heads first
    points_xy: np.ndarray  # (N, 2), in pixels of the crop
    head_sizes: np.ndarray  # (N,), likewise


class Crops(NamedTuple):
    """A batch. Each crop's heads are padded to the same number N with heads of size 0."""

    images: Tensor  # (B, H, W, 3) uint8 RGB
    bands: Tensor  # (B, 4, h, w)
    points_xy: Tensor  # (B, N, 2)
    head_sizes: Tensor  # (B, N)


@dataclass(frozen=True)
class Window:
    """A rectangle of a picture, resized to `shape_hw` and perhaps mirrored. It may reach past the edges."""

    corner_xy: tuple[int, int]
    source_hw: tuple[int, int]
    shape_hw: tuple[int, int]
    flip: bool = False

    @property
    def zoom(self) -> float:
        return self.shape_hw[1] / self.source_hw[1]

    def cut(
        self, pixels: np.ndarray, interpolation: int = cv2.INTER_LINEAR, fill: Sequence[int] = PAD_RGB
    ) -> np.ndarray:
        """The window's part of an (H, W) or (H, W, 3) array, with `fill` outside the array."""
        left, top = self.corner_xy
        height, width = self.source_hw
        part = pixels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        if part.shape[:2] != self.source_hw:
            whole = np.full((height, width, *pixels.shape[2:]), fill, pixels.dtype)
            whole[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
            part = whole
        part = cv2.resize(part, self.shape_hw[::-1], interpolation=interpolation)
        return cv2.flip(part, 1) if self.flip else part

    def cut_mask(self, mask: np.ndarray) -> np.ndarray:
        """The window's part of an (H, W) bool mask, as 0 and 1. It is 0 outside the mask."""
        return self.cut(mask.view(np.uint8), cv2.INTER_NEAREST_EXACT, fill=[0])

    def heads(self, points_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a picture's (N, 2) points: the rows (n,) of those in the window, and their places (n, 2)."""
        left, top = self.corner_xy
        height, width = self.source_hw
        x, y = points_xy.T
        (rows,) = ((y >= top) & (y < top + height) & (x >= left) & (x < left + width)).nonzero()
        moved_xy = (points_xy[rows] - self.corner_xy) * (self.zoom, self.shape_hw[0] / height)
        if self.flip:
            moved_xy[:, 0] = self.shape_hw[1] - moved_xy[:, 0]
        return rows, moved_xy


def picture_of(view: View) -> np.ndarray:
    """(H, W, 3) uint8 RGB"""
    image = view.image
    assert image is not None, "shards of labels alone are refused when they are opened"
    return image


def roi_of(view: View) -> np.ndarray:
    """(H, W) bool. Without a region of interest, the whole picture counts."""
    roi = view.roi
    return np.ones(view.shape_hw, bool) if roi is None else roi


def random_zoom(recipe: BaseRecipe, random: np.random.Generator) -> float:
    """Resampling blurs, so a recipe may leave some pictures as they are."""
    return recipe.max_zoom ** (2 * random.random() - 1) if random.random() < recipe.zoom_share else 1.0


def random_window(
    points_xy: np.ndarray,
    shape_hw: tuple[int, int],
    side_px: int,
    recipe: BaseRecipe,
    random: np.random.Generator,
) -> Window:
    """A square of a picture, for a crop of `side_px`. A share of them is placed to hold a head."""
    height, width = shape_hw
    source_px = round(side_px / random_zoom(recipe, random))
    if len(points_xy) and random.random() < recipe.head_crop_share:
        x, y = points_xy[random.integers(len(points_xy))].tolist()
        left = x - source_px * random.random()
        top = y - source_px * random.random()
    else:  # Overshooting and clamping covers the borders as often as the middle.
        left = width * random.random() - source_px / 2
        top = height * random.random() - source_px / 2
    corner_xy = (int(max(min(left, width - source_px), 0)), int(max(min(top, height - source_px), 0)))
    return Window(corner_xy, (source_px, source_px), (side_px, side_px), flip=random.random() < 0.5)


def colour_jitter(rgb: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """The picture with another exposure, tint and black level. Each varies by up to `strength`."""
    if not strength:
        return rgb
    gains = 1 + strength * (random.uniform(-1, 1) + random.uniform(-_TINT_SHARE, _TINT_SHARE, 3))
    offsets = np.full(3, 128 * strength * random.uniform(-1, 1))
    return cv2.transform(rgb, np.column_stack([np.diag(gains), offsets]))


def cut_crop(photo: DecodedPhoto, window: Window, shard_settings: Mapping[str, Any], stride: int) -> Crop:
    """A window of a photo.

    The maps are those that the shards would hold for the crop as a photo of its own: each head adds
    exactly 1, and a zoomed head moves to the band of its new size.
    """
    rows, points_xy = window.heads(photo.points_xy)
    head_sizes = photo.head_sizes[rows] * window.zoom
    edges_px = shard_settings["band_edges"]
    band_index = assign_bands(head_sizes, edges_px) if edges_px else photo.band_index[rows]
    sigmas_px = shard_settings["sigma_px"] or photo.sigmas_px[rows] * window.zoom
    bands = band_maps(points_xy, sigmas_px, band_index, window.shape_hw, stride)
    return Crop(window.cut(photo.image), bands, points_xy, head_sizes)


def collate_crops(crops: Sequence[Crop]) -> Crops:
    most_heads = max(len(crop.points_xy) for crop in crops)
    points_xy = np.zeros((len(crops), most_heads, 2), np.float32)
    head_sizes = np.zeros((len(crops), most_heads), np.float32)
    for index, crop in enumerate(crops):
        points_xy[index, : len(crop.points_xy)] = crop.points_xy
        head_sizes[index, : len(crop.points_xy)] = crop.head_sizes
    images = np.array([crop.image for crop in crops])
    bands = np.array([crop.bands for crop in crops])
    return Crops(*map(torch.from_numpy, (images, bands, points_xy, head_sizes)))
