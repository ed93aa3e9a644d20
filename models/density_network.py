"""What all single-view counting networks share: their input, their output and its unit."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import ImageNetwork

# Networks predict heads per 16 x 16 pixels. Crowds are then near 1 at every stride, where
# ordinary initialisations and learning rates work; heads per pixel are near 0.001.
UNIT_AREA_PX = 256
# Sides of an input are multiples of this, the coarsest stride, so that all levels line up.
SIDE_MULTIPLE_PX = 32
PAD_RGB = (124, 116, 104)  # ImageNet's mean, which the backbone sees as zero.


def padded(rgb: np.ndarray) -> np.ndarray:
    below, right = (-side % SIDE_MULTIPLE_PX for side in rgb.shape[:2])
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_RGB)


class BandPrediction(NamedTuple):
    """A branch's density (B, 1, h, w), and the size bands whose sum it should equal."""

    density: Tensor
    bands: frozenset[int]


class Prediction(NamedTuple):
    """Density (B, 1, h, w) in heads per `UNIT_AREA_PX`; in training also the branches' maps."""

    density: Tensor
    branches: Sequence[BandPrediction]
    features: Tensor  # What the density was read from.


class DensityHead(nn.Conv2d):
    """A 1 x 1 convolution to a positive density. Softplus, since a single ReLU output can die."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 1, 1)
        nn.init.normal_(self.weight, std=0.5 / channels)
        nn.init.constant_(self.get_parameter("bias"), -1.5)

    def forward(self, maps: Tensor) -> Tensor:
        # In bf16 the bias alone would be rounded by enough to shift a count by 1%.
        with torch.autocast(maps.device.type, enabled=False):
            return F.softplus(super().forward(maps.float()))


class DensityNetwork(ImageNetwork):
    """Returns a `Prediction` whose cells are `stride` pixels wide."""

    stride: int
    head: DensityHead

    def prediction(self, features: Tensor, branches: Sequence[BandPrediction] = ()) -> Prediction:
        return Prediction(self.head(features), branches, features)
