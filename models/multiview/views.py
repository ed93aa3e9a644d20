"""What the networks are told of a view: its picture, where to count, and how far away that is."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gtbuild.density import cell_coverage, map_shape
from gtbuild.shards.frames import View
from gtbuild_models.data.crops import picture_of

STRIDE = 4  # Of density and weight maps.
FEATURE_STRIDE = 8


class ViewInput(NamedTuple):
    image: Tensor  # (H, W, 3) uint8 RGB
    region: Tensor  # bool, at `STRIDE`: where to count
    distance: Tensor  # float32, at `FEATURE_STRIDE`; 1 is the scene's median
    name: str  # Of the view in the shards, or of a user's photo's camera.


def read_view(view: View) -> ViewInput:
    size_wh = map_shape(view.shape_hw, FEATURE_STRIDE)[::-1]
    distance = cv2.resize(view.distance, size_wh, interpolation=cv2.INTER_AREA)
    arrays = (picture_of(view), region_cells(view.roi, view.shape_hw), distance)
    return ViewInput._make([*map(torch.from_numpy, arrays), view.name])


def region_cells(roi: np.ndarray | None, shape_hw: tuple[int, int]) -> np.ndarray:
    """(h, w) bool: every cell that an (H, W) region touches. A true density map has all its mass there."""
    return np.ones(map_shape(shape_hw, STRIDE), bool) if roi is None else cell_coverage(roi, STRIDE) > 0
