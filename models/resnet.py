"""ResNet backbones. Batches here are too small for batch norm, so it is folded into the convolutions."""

import re
from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

from gtbuild_models.backbone import Backbone
from gtbuild_models.weights import fetch_weights, load_exactly

_NORM_EPSILON = 1e-5


def _conv(channels_in: int, channels_out: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels_in, channels_out, size, stride, padding=size // 2)


class Residual(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.channels = 4 * width if bottleneck else width
        self.conv1 = _conv(channels, width, 1) if bottleneck else _conv(channels, width, 3, stride)
        self.conv2 = _conv(width, width, 3, stride if bottleneck else 1)
        self.conv3 = _conv(width, self.channels, 1) if bottleneck else None
        same = (channels, stride) == (self.channels, 1)
        self.downsample = nn.Sequential(*([] if same else [_conv(channels, self.channels, 1, stride)]))

    def forward(self, maps: Tensor) -> Tensor:
        change = self.conv2(self.conv1(maps).relu_())
        if self.conv3:
            change = self.conv3(change.relu_())
        return (change + self.downsample(maps)).relu_()


class ResNet(Backbone):
    """Block 1 is the stem, at stride 4. The stages follow, at strides 4, 8, 16 and 32.

    The default is ResNet-18 up to its second stage.
    """

    hub_name = "timm/resnet18.a1_in1k"

    def __init__(self, depths: tuple[int, ...] = (2, 2), bottleneck: bool = False) -> None:
        super().__init__()
        self.conv1, self.channels, self.blocks = _conv(3, 64, 7, 2), 64, 1 + len(depths)
        self.stages: list[nn.Sequential] = []
        for number, depth in enumerate(depths):
            stage = nn.Sequential()
            for place in range(depth):
                block = Residual(self.channels, 64 << number, 2 if number and not place else 1, bottleneck)
                stage.append(block)
                self.channels = block.channels
            self.add_module(f"layer{number + 1}", stage)
            self.stages.append(stage)

    def forward(self, images: Tensor, first_block: int) -> list[Tensor]:
        outputs = [F.max_pool2d(self.conv1(images), 3, 2, 1).relu()]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[first_block - 1 :]

    def freeze(self, blocks: int) -> None:
        for block in [self.conv1, *self.stages][:blocks]:
            block.requires_grad_(False)

    def load_pretrained(self, source: str) -> None:
        """Load a whole ResNet with torchvision's keys, less its classifier and the stages cut off."""
        unused = ("fc.", *(f"layer{number}." for number in range(len(self.stages) + 1, 5)))
        weights = {k: v for k, v in fetch_weights(source).items() if not k.startswith(unused)}
        load_exactly(self, fold_norms(weights), source)


def fold_norms(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Merge each `bnN` into its `convN`, and each `downsample.1` into its `downsample.0`."""
    folded = {key: value for key, value in weights.items() if not key.endswith("num_batches_tracked")}
    for norm in [key.removesuffix(".running_var") for key in weights if key.endswith(".running_var")]:
        conv = re.sub(r"bn(\d)$", r"conv\1", norm).replace("downsample.1", "downsample.0")
        keys = [f"{norm}.{part}" for part in ("running_mean", "running_var", "weight", "bias")]
        if {f"{conv}.weight", *keys} <= folded.keys():  # What is left over is named when it is loaded.
            mean, variance, scale, shift = (folded.pop(key) for key in keys)
            folded[f"{conv}.weight"], folded[f"{conv}.bias"] = fuse_conv_bn_weights(
                folded[f"{conv}.weight"], None, mean, variance, _NORM_EPSILON, scale, shift
            )
    return folded
