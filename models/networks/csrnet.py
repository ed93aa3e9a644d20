"""CSRNet (Li, Zhang and Chen, CVPR 2018): ten layers of VGG16 and a dilated decoder."""

from itertools import pairwise

from torch import nn

from gtbuild_models.backbone import VGG16, Backbone
from gtbuild_models.density_network import DensityHead, DensityNetwork
from gtbuild_models.networks.layers import conv_relu

DECODER_CHANNELS = (512, 512, 512, 256, 128, 64)


class CsrNet(DensityNetwork):
    """The decoder works on the backbone's map at `stride`."""

    def __init__(self, backbone: str | Backbone = VGG16, stride: int = 8) -> None:
        super().__init__(Backbone(backbone, [stride]) if isinstance(backbone, str) else backbone)
        widths = pairwise((self.backbone.channels[-1], *DECODER_CHANNELS))
        self.decoder = nn.Sequential(*(conv_relu(before, after, dilation=2) for before, after in widths))
        self.head = DensityHead(DECODER_CHANNELS[-1])
        self.stride = stride
