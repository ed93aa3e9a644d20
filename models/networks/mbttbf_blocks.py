"""The blocks that merge feature maps in MBTTBF-SCFB (Sindagi and Patel, ICCV 2019, figure 3)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.density_network import BandPrediction, DensityHead
from gtbuild_models.networks.layers import conv_relu

CHANNELS = 32


class Features(NamedTuple):
    """Feature maps, and the size bands of the backbone levels that went into them."""

    maps: Tensor  # (B, 32, h, w)
    bands: frozenset[int]

    def resampled_to(self, other: Features) -> Features:
        """These features at the other's resolution, which is a power of two away."""
        shape_hw = other.maps.shape[2:]
        if self.maps.shape[-1] > shape_hw[-1]:
            return Features(F.avg_pool2d(self.maps, self.maps.shape[-1] // shape_hw[-1]), self.bands)
        if self.maps.shape[-1] < shape_hw[-1]:
            return Features(F.interpolate(self.maps, shape_hw, mode="bilinear"), self.bands)
        return self


def _near_identity(inputs: int = 1) -> nn.Sequential:
    """A 3 x 3 layer that starts close to the mean of its inputs.

    The longest fusion path is 15 layers deep and has no normalisation. Started at random, it
    scrambles the pretrained features, and a short run is spent on undoing that.
    """
    layer = conv_relu(inputs * CHANNELS, CHANNELS)
    with torch.no_grad():
        weight = layer.get_parameter("0.weight").mul_(0.2)
        weight[:, :, 1, 1] += torch.eye(CHANNELS).repeat(1, inputs) / inputs
    return layer


class ConcatBlock(nn.Module):
    """Table 1's "fuse-c": concatenate, then convolve back to 32 channels."""

    def __init__(self, inputs: int = 2) -> None:
        super().__init__()
        self.conv = _near_identity(inputs)

    def forward(self, *inputs: Features) -> tuple[Tensor, list[BandPrediction]]:
        return self.conv(torch.cat([features.maps for features in inputs], dim=1)), []


class Scfb(nn.Module):
    """Scale complementary feature extraction block: two branches, each corrected by the other."""

    def __init__(self, supervised: bool) -> None:
        super().__init__()
        self.residuals = nn.ModuleList(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2))
        self.branches = nn.ModuleList(nn.Sequential(_near_identity(), _near_identity()) for _ in range(2))
        self.heads = nn.ModuleList(DensityHead(CHANNELS) for _ in range(2 if supervised else 0))

    def forward(self, first: Features, second: Features) -> tuple[Tensor, list[BandPrediction]]:
        outputs = (
            self.branches[0](first.maps + self.residuals[1](second.maps)),
            self.branches[1](second.maps + self.residuals[0](first.maps)),
        )
        predictions = [
            BandPrediction(head(maps), source.bands)
            for head, maps, source in zip(self.heads, outputs, (first, second), strict=False)
            if self.training
        ]
        return (outputs[0] + outputs[1]) / 2, predictions


class AttentionFusion(nn.Module):
    """Adds feature maps of one size, each weighted per cell by a learned gate."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(conv_relu(inputs * CHANNELS, 16), nn.Conv2d(16, inputs, 1), nn.Sigmoid())

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        gates = self.gates(torch.cat(list(maps), dim=1)).split(1, dim=1)  # Each is (B, 1, h, w).
        first, *others = (gate * each for gate, each in zip(gates, maps, strict=True))
        return sum(others, first)
