"""DM-Count's network (Wang et al., NeurIPS 2020): VGG19, enlarged to stride 8, and two layers."""

from torch import nn

from gtbuild_models.backbone import Backbone
from gtbuild_models.density_network import DensityHead, DensityNetwork
from gtbuild_models.networks.layers import conv_relu


class DmCount(DensityNetwork):
    stride = 8

    def __init__(self, backbone: str = "vgg19.tv_in1k") -> None:
        super().__init__(Backbone(backbone, strides=[16]))
        self.decoder = nn.Sequential(
            nn.Upsample(scale_factor=2, mode="bilinear"),
            conv_relu(self.backbone.channels[-1], 256),
            conv_relu(256, 128),
        )
        self.head = DensityHead(128)
