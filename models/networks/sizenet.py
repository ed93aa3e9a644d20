"""SizeNet: a density map, and the position, size and score of each head. See docs/sizenet.md."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import Backbone
from gtbuild_models.density_network import DensityHead, DensityNetwork, Prediction

CONVNEXT_TINY = "convnext_tiny.fb_in22k"
CONVNEXT_ATTO = "convnext_atto.d2_in1k"
_FIRST_LOGIT = -4.0  # About one cell in fifty holds a head in a crowd.
_FIRST_SIZE_PX = 10.0


class SizeNet(DensityNetwork):
    """A top-down decoder merges the backbone's levels, from the coarsest of `strides` to stride 4."""

    stride = 4

    def __init__(
        self, backbone: str = CONVNEXT_TINY, strides: Sequence[int] = (4, 8, 16), channels: int = 64
    ) -> None:
        super().__init__(Backbone(backbone, strides))
        # The levels of a pretrained backbone have very different magnitudes, so each is normalised first.
        self.laterals = nn.ModuleList(
            nn.Sequential(ChannelNorm(level_channels), nn.Conv2d(level_channels, channels, 1))
            for level_channels in self.backbone.channels
        )
        self.mergers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.GELU()) for _ in strides
        )
        self.head = DensityHead(channels)
        self.proposal_head = ProposalHead(channels, self.stride)

    def forward(self, images: Tensor) -> Prediction:
        levels = self.backbone_levels(images)
        features = self.mergers[-1](self.laterals[-1](levels[-1]))
        for index in reversed(range(len(levels) - 1)):
            lateral = self.laterals[index](levels[index])
            coarser = F.interpolate(features, lateral.shape[2:], mode="bilinear")
            features = self.mergers[index](lateral + coarser)  # (B, channels, H / stride, W / stride)
        return self.prediction(features)._replace(proposals=self.proposal_head(features))


class ChannelNorm(nn.LayerNorm):
    """A layer norm over the channels of each cell."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ProposalHead(nn.Conv2d):
    """A 1 x 1 convolution by which each cell proposes one head, as `Prediction.proposals` describes."""

    def __init__(self, channels: int, cell_px: int) -> None:
        super().__init__(channels, 4, 1)
        self.cell_px = cell_px
        nn.init.normal_(self.weight, std=0.01)
        self.bias = nn.Parameter(torch.tensor([_FIRST_LOGIT, 0.0, 0.0, math.log(_FIRST_SIZE_PX)]))

    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # In bf16 many scores would be equal.
            logits, offsets, log_sizes = super().forward(maps.float()).split([1, 2, 1], dim=1)
        return torch.cat([logits, offsets * self.cell_px, log_sizes], dim=1)
