"""A counter that trains on a CPU in minutes: half of ResNet-18, and a narrow dilated decoder."""

from torch import nn

from gtbuild_models.backbone import RESNET18, Backbone
from gtbuild_models.density_network import DensityHead, DensityNetwork
from gtbuild_models.networks.layers import conv_relu


class LightCounter(DensityNetwork):
    stride = 4

    def __init__(self, backbone: str = RESNET18) -> None:
        super().__init__(Backbone(backbone, strides=[8]))
        self.decoder = nn.Sequential(
            conv_relu(self.backbone.channels[-1], 96, dilation=2),
            conv_relu(96, 64, dilation=2),
            conv_relu(64, 128),
            nn.PixelShuffle(2),  # 128 channels at stride 8 become 32 at stride 4.
        )
        self.head = DensityHead(32)
