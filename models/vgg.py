"""VGG backbones, with the parameter names of torchvision and timm."""

from collections.abc import Sequence

from torch import Tensor, nn

from gtbuild_models.backbone import Backbone
from gtbuild_models.layers import conv_relu
from gtbuild_models.weights import fetch_weights, load_exactly

VGG16_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
VGG19_BLOCKS = ((64, 64), (128, 128), (256,) * 4, (512,) * 4, (512,) * 4)


class Vgg(Backbone):
    """The first `blocks` blocks of a VGG, at strides 1, 2, 4, ..."""

    def __init__(self, blocks: int, layout: Sequence[Sequence[int]] = VGG16_BLOCKS) -> None:
        super().__init__()
        self.layout, self.hub_name = layout, f"timm/vgg{sum(map(len, layout)) + 3}.tv_in1k"
        self.features, self.blocks = nn.Sequential(), blocks
        self.block_ends = [0]
        channels = 3
        for widths in layout[:blocks]:
            if len(self.features):
                self.features.append(nn.MaxPool2d(2))
            for width in widths:
                self.features.extend(conv_relu(channels, width))
                channels = width
            self.block_ends.append(len(self.features))

    def forward(self, images: Tensor, first_block: int) -> list[Tensor]:
        outputs = []
        for depth, layer in enumerate(self.features, start=1):
            images = layer(images)
            if depth in self.block_ends[first_block:]:
                outputs.append(images)
        return outputs

    def freeze(self, blocks: int) -> None:
        self.features[: self.block_ends[: blocks + 1][-1]].requires_grad_(False)

    def load_pretrained(self, source: str) -> None:
        """Load a whole VGG's weights, less its classifier and the blocks that are cut off."""
        layers = sum(2 * len(widths) + 1 for widths in self.layout)
        cut = [f"features.{index}." for index in range(len(self.features), layers)]
        unused = ("classifier.", "pre_logits.", "head.", *cut)
        weights = {k: v for k, v in fetch_weights(source).items() if not k.startswith(unused)}
        load_exactly(self, weights, source)
