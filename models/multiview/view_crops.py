"""The single-view counter's batches: crops with density maps, or whole views with counts alone."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from gtbuild.density import region_density_map
from gtbuild.points import inside
from gtbuild.shards.frames import View
from gtbuild_models.crops import crop_corner
from gtbuild_models.density_network import PAD_RGB, SIDE_MULTIPLE_PX
from gtbuild_models.multiview.draws import Draws, relit
from gtbuild_models.multiview.recipe import SceneRecipe
from gtbuild_models.multiview.views import STRIDE, picture_of, region_cells

NESTED_REGIONS = 3
HEAD_CROP_SHARE = 0.7


class Pictures(NamedTuple):
    images: Tensor  # (..., H, W, 3) uint8
    regions: Tensor  # (..., 1, h, w)


class DensityBatch(NamedTuple):
    crops: Pictures
    densities: Tensor  # (B, 1, h, w)


class CountBatch(NamedTuple):
    views: Pictures
    counts: Tensor  # (B,)
    nested: Pictures  # (B, 3, ...), each inside the one before


@dataclass(frozen=True)
class Window:
    """A part of a view, from its top-left corner on, enlarged by `zoom` and perhaps mirrored."""

    corner_xy: tuple[float, float]
    zoom: float
    shape_hw: tuple[int, int]
    flip: bool

    def points(self, points_xy: np.ndarray) -> np.ndarray:
        moved = (points_xy - self.corner_xy) * self.zoom
        return moved * (-1, 1) + (self.shape_hw[1], 0) if self.flip else moved

    def cut(self, rgb: np.ndarray, roi: np.ndarray) -> Pictures:
        origin = self.points(np.full(2, 0.5)) - 0.5  # OpenCV counts from pixel centres.
        matrix = np.column_stack([np.diag([-self.zoom if self.flip else self.zoom, self.zoom]), origin])
        image = cv2.warpAffine(rgb, matrix, self.shape_hw[::-1], flags=cv2.INTER_CUBIC, borderValue=PAD_RGB)
        mask = cv2.warpAffine(roi.view(np.uint8), matrix, self.shape_hw[::-1], flags=cv2.INTER_NEAREST)
        region = torch.from_numpy(region_cells(mask, self.shape_hw))
        return Pictures(torch.from_numpy(image), region[None].float())


@dataclass(frozen=True)
class ViewCrops:
    draws: Draws
    recipe: SceneRecipe
    sigma_px: float

    def with_densities(self, step: int) -> DensityBatch:
        items, side = [], self.recipe.crop_px
        for frame, random in self.draws.of_step(step):
            view, zoom = frame.views[random.integers(len(frame.views))], self._zoom(random)
            corner_xy = crop_corner(
                view.points_xy, view.shape_hw, round(side / zoom), HEAD_CROP_SHARE, random
            )
            window = Window(corner_xy, zoom, (side, side), random.random() < 0.5)
            crop, heads = window.cut(*self._pixels(view, random)), window.points(view.points_xy)
            density = region_density_map(
                heads[inside(heads, (side, side))],
                self.sigma_px,
                (side, side),
                STRIDE,
                crop.regions[0].numpy(),
            )
            items.append(DensityBatch(crop, torch.from_numpy(density)[None] * crop.regions))
        return default_collate(items)

    def with_counts(self, step: int) -> CountBatch:
        """Pairs of views in turn, where possible by one camera. Reads no head's position."""
        items, zoom = [], self._zoom(np.random.default_rng([self.recipe.seed, 2, step]))
        for frame, random in self.draws.of_step(step):
            first = frame.views[random.integers(len(frame.views))]
            later = self.draws.frames[random.integers(len(self.draws.frames))].views
            second = next((view for view in later if view.camera == first.camera), later[0])
            items += [self._counted(view, zoom, random) for view in (first, second)]
        return default_collate(items)

    def _counted(self, view: View, zoom: float, random: np.random.Generator) -> CountBatch:
        rgb, roi = self._pixels(view, random)
        zoomed_hw = np.multiply(view.shape_hw, zoom)
        height, width = (np.ceil(zoomed_hw / SIDE_MULTIPLE_PX) * SIDE_MULTIPLE_PX).astype(int).tolist()
        top, left = np.trunc((zoomed_hw - (height, width)) * random.random(2) / zoom)
        whole = Window((left, top), zoom, (height, width), random.random() < 0.5).cut(rgb, roi)
        nested = [window.cut(rgb, roi) for window in nested_windows(roi, self.recipe.crop_px, random)]
        return CountBatch(whole, torch.tensor(float(view.count)), default_collate(nested))

    def _zoom(self, random: np.random.Generator) -> float:
        """Half stay as they are. Resampling blurs, and a counter that saw nothing sharp counts too many."""
        return self.recipe.max_zoom ** random.uniform(-1, 1) if random.random() < 0.5 else 1.0

    def _pixels(self, view: View, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        roi = view.roi
        rgb = relit(picture_of(view), self.recipe.light_jitter, random)
        return rgb, np.ones(view.shape_hw, bool) if roi is None else roi


def nested_windows(roi: np.ndarray, side: int, random: np.random.Generator) -> list[Window]:
    """Squares around a spot of the region, each inside the one before, all brought to one size."""
    y, x = np.unravel_index(random.choice(np.flatnonzero(roi)), roi.shape)
    extent = side * random.uniform(1.1, 1.4)
    corner_xy, windows = np.array([x, y]) - extent / 2, []
    for _ in range(NESTED_REGIONS):
        windows.append(Window(tuple(corner_xy), side / extent, (side, side), False))
        inner = extent * random.uniform(0.7, 0.9)
        corner_xy, extent = corner_xy + (extent - inner) * random.random(2), inner
    return windows
