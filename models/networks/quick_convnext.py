"""ConvNeXt-Atto for counting only, without timm.

Importing timm takes as long as `sizenet-small` needs for thirty photos. So a saved model of it is loaded
into this backbone, which has the same weights under the same names. Training uses timm's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import Backbone
from gtbuild_models.networks.sizenet import CONVNEXT_ATTO, ChannelNorm

_CHANNELS = (40, 80, 160, 320)
_BLOCKS = (2, 2, 6, 2)
_NORM_EPSILON = 1e-6
_MLP_RATIO = 4


class QuickConvNext(Backbone):
    """Gives the maps at strides 4, 8, 16 and 32, of images whose sides are multiples of 32."""

    def __init__(self) -> None:
        nn.Module.__init__(self)  # `Backbone`'s own would import timm.
        self.name = CONVNEXT_ATTO
        self.channels = list(_CHANNELS)
        self.mean_rgb = (0.0, 0.0, 0.0)  # The saved model brings the real ones.
        self.std_rgb = (1.0, 1.0, 1.0)
        self.timm_model = nn.ModuleDict(
            {"stem_0": nn.Conv2d(3, _CHANNELS[0], 4, stride=4), "stem_1": _norm(_CHANNELS[0])}
            | {f"stages_{index}": _stage(index) for index in range(len(_CHANNELS))}
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = images
        levels = []
        for name, layer in self.timm_model.items():
            maps = layer(maps)
            if name.startswith("stages"):
                levels.append(maps)
        return levels


def _norm(channels: int) -> ChannelNorm:
    return ChannelNorm(channels, eps=_NORM_EPSILON)


def _stage(index: int) -> nn.Sequential:
    channels = _CHANNELS[index]
    stage = nn.Sequential()
    if index > 0:
        before = _CHANNELS[index - 1]
        stage.add_module("downsample", nn.Sequential(_norm(before), nn.Conv2d(before, channels, 2, stride=2)))
    stage.add_module("blocks", nn.Sequential(*(_Block(channels) for _ in range(_BLOCKS[index]))))
    return stage


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = _MLP_RATIO * channels
        self.conv_dw = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.norm = _norm(channels)
        self.mlp = nn.ModuleDict(
            {"fc1": _PointConv(channels, hidden, 1), "fc2": _PointConv(hidden, channels, 1)}
        )
        self.gamma = nn.Parameter(torch.ones(channels))

    def forward(self, maps: Tensor) -> Tensor:
        hidden = F.gelu(self.mlp["fc1"](self.norm(self.conv_dw(maps))))
        return maps + self.mlp["fc2"](hidden) * self.gamma.view(-1, 1, 1)


class _PointConv(nn.Conv2d):
    """A 1 x 1 convolution, for which dilation changes nothing but the library that torch picks.

    With dilation it picks oneDNN also for one thread in float32, which is twice as fast there.
    """

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.weight, self.bias, dilation=2 if maps.is_cpu else 1)
