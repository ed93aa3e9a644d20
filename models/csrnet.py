"""CSRNet (Li, Zhang and Chen, CVPR 2018): ten layers of VGG16 and a dilated decoder."""

from itertools import pairwise

from torch import Tensor, nn

from gtbuild_models.backbone import Backbone
from gtbuild_models.density_network import DensityHead, DensityNetwork, Prediction
from gtbuild_models.layers import conv_relu
from gtbuild_models.vgg import Vgg

DECODER_CHANNELS = (512, 512, 512, 256, 128, 64)


class CsrNet(DensityNetwork):
    """CSRNet's decoder fits any backbone, given the channels and the stride of its last level."""

    def __init__(self, backbone: Backbone | None = None, channels: int = 512, stride: int = 8) -> None:
        super().__init__(backbone or Vgg(4))
        widths = pairwise((channels, *DECODER_CHANNELS))
        self.decoder = nn.Sequential(*(conv_relu(*pair, dilation=2) for pair in widths))
        self.head, self.stride = DensityHead(DECODER_CHANNELS[-1]), stride

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.decoder(self.last_level(images)))
