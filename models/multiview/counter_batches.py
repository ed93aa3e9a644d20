"""The single-view counter's batches: crops with density maps, or whole views with counts alone."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from gtbuild.density import region_density_map
from gtbuild_models.data.crops import Window, colour_jitter, picture_of, random_window, random_zoom, roi_of
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.multiview.views import STRIDE, region_cells
from gtbuild_models.padding import SIDE_MULTIPLE_PX

NESTED_REGIONS = 3
OUTER_SIDE_RANGE = (1.1, 1.4)  # Of the outermost nested region, as a multiple of the crop's side.
INNER_SIDE_RANGE = (0.7, 0.9)  # Of each other one, as a share of the region around it.


class Pictures(NamedTuple):
    images: Tensor  # (..., H, W, 3) uint8
    regions: Tensor  # (..., 1, h, w): where to count


class DensityBatch(NamedTuple):
    crops: Pictures
    densities: Tensor  # (B, 1, h, w): heads per cell


class CountBatch(NamedTuple):
    views: Pictures
    counts: Tensor  # (B,)
    nested: Pictures  # (B, 3, ...), each inside the one before


def density_batch(setup: StageSetup, step: int) -> DensityBatch:
    recipe = setup.recipe
    sigma_px = setup.split.train.shards.settings["sigma_px"]
    items = []
    for frame, random in setup.frames_of_step(step, recipe.batch_size):
        view = frame.views[random.integers(len(frame.views))]
        window = random_window(view.points_xy, view.shape_hw, recipe.crop_px, recipe, random)
        rgb = colour_jitter(picture_of(view), recipe.light_jitter, random)
        crop = cut_pictures(window, rgb, roi_of(view))
        _rows, points_xy = window.heads(view.points_xy)
        density = region_density_map(points_xy, sigma_px, window.shape_hw, STRIDE, crop.regions[0].numpy())
        items.append(DensityBatch(crop, torch.from_numpy(density)[None] * crop.regions))
    return default_collate(items)


def count_batch(setup: StageSetup, step: int) -> CountBatch:
    """Pairs of views in turn, where possible by one camera. It reads no head's position."""
    recipe = setup.recipe
    zoom = random_zoom(recipe, np.random.default_rng([recipe.seed, 2, step]))
    items = []
    for frame, random in setup.frames_of_step(step, recipe.batch_size):
        first = frame.views[random.integers(len(frame.views))]
        others = setup.split.train[random.integers(len(setup.split.train))].views
        second = next((view for view in others if view.camera == first.camera), others[0])
        for view in (first, second):
            rgb = colour_jitter(picture_of(view), recipe.light_jitter, random)
            roi = roi_of(view)
            whole = cut_pictures(_whole_window(view.shape_hw, zoom, random), rgb, roi)
            nested = [
                cut_pictures(window, rgb, roi) for window in nested_windows(roi, recipe.crop_px, random)
            ]
            items.append(CountBatch(whole, torch.tensor(float(view.count)), default_collate(nested)))
    return default_collate(items)


def cut_pictures(window: Window, rgb: np.ndarray, roi: np.ndarray) -> Pictures:
    """A window of an (H, W, 3) picture and of its (H, W) region of interest."""
    image = window.cut(rgb, cv2.INTER_CUBIC)
    region = region_cells(window.cut_mask(roi), window.shape_hw)
    return Pictures(torch.from_numpy(image), torch.from_numpy(region)[None].float())


def nested_windows(roi: np.ndarray, side_px: int, random: np.random.Generator) -> list[Window]:
    """Squares around a spot of the region, each inside the one before, all resized to `side_px`."""
    y, x = np.unravel_index(random.choice(np.flatnonzero(roi)), roi.shape)
    source_px = round(side_px * random.uniform(*OUTER_SIDE_RANGE))
    corner_xy = np.array([x, y]) - source_px // 2
    windows = []
    for _ in range(NESTED_REGIONS):
        windows.append(Window(tuple(corner_xy), (source_px, source_px), (side_px, side_px)))
        inner_px = round(source_px * random.uniform(*INNER_SIDE_RANGE))
        corner_xy = corner_xy + random.integers(source_px - inner_px, size=2, endpoint=True)
        source_px = inner_px
    return windows


def _whole_window(shape_hw: tuple[int, int], zoom: float, random: np.random.Generator) -> Window:
    """All of a view, zoomed, at a random place in the padding that a network needs."""
    padded_hw = np.ceil(np.multiply(shape_hw, zoom) / SIDE_MULTIPLE_PX).astype(int) * SIDE_MULTIPLE_PX
    source_hw = np.ceil(padded_hw / zoom).astype(int)
    top, left = -random.integers(source_hw - shape_hw, endpoint=True)
    return Window((left, top), tuple(source_hw), tuple(padded_hw), flip=random.random() < 0.5)
