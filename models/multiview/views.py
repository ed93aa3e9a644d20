"""What the networks are told of a view: its picture, where to count, and how far away that is."""

from typing import NamedTuple

import cv2
import numpy as np

from gtbuild.density import cell_coverage, map_shape
from gtbuild.multiview import distance
from gtbuild.shards.frames import View

STRIDE = 4  # Of density and weight maps.
FEATURE_STRIDE = 8


class CameraMaps(NamedTuple):
    region: np.ndarray  # bool, at `STRIDE`
    distance: np.ndarray  # float32, at `FEATURE_STRIDE`


def region_cells(roi: np.ndarray | None, shape_hw: tuple[int, int]) -> np.ndarray:
    """Every cell that the region touches. A true density map has all its mass in those."""
    return np.ones(map_shape(shape_hw, STRIDE), bool) if roi is None else cell_coverage(roi, STRIDE) > 0


def camera_of(view: View) -> CameraMaps:
    size = map_shape(view.shape_hw, FEATURE_STRIDE)[::-1]
    return CameraMaps(
        region_cells(view.roi, view.shape_hw), cv2.resize(view.distance, size, interpolation=cv2.INTER_AREA)
    )


def unknown_camera(shape_hw: tuple[int, int]) -> CameraMaps:
    by_row = distance.from_rows(map_shape(shape_hw, FEATURE_STRIDE))
    return CameraMaps(region_cells(None, shape_hw), distance.relative([by_row])[0])


def picture_of(view: View) -> np.ndarray:
    image = view.image
    assert image is not None, "shards of labels alone are refused when they are opened"
    return image
