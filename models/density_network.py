"""What all single-view counting networks share: their input, their output and its unit."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import ImageNetwork

# Networks predict heads per 16 x 16 pixels. Crowds are then near 1 at every stride, where
# ordinary initialisations and learning rates work; heads per pixel are near 0.001.
UNIT_AREA_PX = 256
_FIRST_BIAS = -1.5  # An untrained network then predicts 0.2 heads per unit area, a thin crowd.


class BandPrediction(NamedTuple):
    """A branch's density (B, 1, h, w), and the size bands (0 to 3) whose sum it should equal."""

    density: Tensor
    bands: frozenset[int]


class Prediction(NamedTuple):
    density: Tensor  # (B, 1, h, w), in heads per `UNIT_AREA_PX`
    branches: Sequence[BandPrediction]  # Inner maps with targets of their own; in training only.
    features: Tensor  # (B, C, h, w): what the density was read from
    # (B, 4, h, w), from a network that finds heads. Each cell proposes one: the logit that it is there,
    # its offset in x and in y from the cell's centre in pixels, and the logarithm of its size in pixels.
    proposals: Tensor | None = None


class DensityHead(nn.Conv2d):
    """A 1 x 1 convolution to a positive density. Softplus, since a single ReLU output can die."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 1, 1)
        nn.init.normal_(self.weight, std=0.5 / channels)
        nn.init.constant_(self.get_parameter("bias"), _FIRST_BIAS)

    def forward(self, maps: Tensor) -> Tensor:
        # In bf16 the bias alone would be rounded by enough to shift a count by 1%.
        with torch.autocast(maps.device.type, enabled=False):
            return F.softplus(super().forward(maps.float()))


class DensityNetwork(ImageNetwork):
    """`forward(images)` returns a `Prediction` whose cells are `stride` pixels wide.

    A subclass sets `stride` and `head`. It then gives a `decoder` of the backbone's last map, or a
    `forward` of its own.
    """

    stride: int
    decoder: nn.Module
    head: DensityHead

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.decoder(self.last_level(images)))

    def prediction(self, features: Tensor, branches: Sequence[BandPrediction] = ()) -> Prediction:
        return Prediction(self.head(features), branches, features)
