"""MBTTBF-SCFB (Sindagi and Patel, ICCV 2019) and the other eight rows of the paper's Table 1.

The paper's conv3, conv4, conv5 and conv6 are the levels at strides 4, 8, 16 and 32. They stand for the
size bands 0, 1, 2 and 3.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from gtbuild_models.backbone import VGG16, Backbone
from gtbuild_models.density_network import BandPrediction, DensityHead, DensityNetwork, Prediction
from gtbuild_models.networks.layers import conv_relu
from gtbuild_models.networks.mbttbf_blocks import CHANNELS, AttentionFusion, ConcatBlock, Features

BOTTOM_TOP = "bottom_top"
TOP_BOTTOM = "top_bottom"
LEVELS = 4
CONV6_CHANNELS = 128
# The rough root mean square of the pretrained VGG16's levels on photos. Dividing by it gives the four
# levels equal weight at the start.
VGG16_LEVEL_SCALES = (3.0, 1.5, 0.5, 0.5)


class Baseline(DensityNetwork):
    """Row (i): the backbone and conv6, with no fusion."""

    stride = 32

    def __init__(self, backbone: str = VGG16, head_channels: int = CONV6_CHANNELS) -> None:
        super().__init__(Backbone(backbone, strides=(4, 8, 16)))
        self.conv6 = nn.Sequential(
            nn.MaxPool2d(2), conv_relu(self.backbone.channels[-1], CONV6_CHANNELS, size=1)
        )
        self.head = DensityHead(head_channels)

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.conv6(self.last_level(images)))


class MultiScale(Baseline):
    """The baseline with its four levels reduced to 32 channels each. Row (ii) adds them up."""

    stride = 4

    def __init__(self, backbone: str = VGG16) -> None:
        super().__init__(backbone, CHANNELS)
        level_channels = (*self.backbone.channels, CONV6_CHANNELS)
        self.reductions = nn.ModuleList(conv_relu(channels, CHANNELS, size=1) for channels in level_channels)
        self.level_scales = VGG16_LEVEL_SCALES if backbone in (VGG16, "vgg16") else (1.0,) * LEVELS

    def forward(self, images: Tensor) -> Prediction:
        maps = self.backbone_levels(images)
        maps.append(self.conv6(maps[-1]))
        levels = [
            Features(reduction(maps[band] / self.level_scales[band]), frozenset({band}))
            for band, reduction in enumerate(self.reductions)
        ]
        return self.prediction(*self.fuse(levels))

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        """The four levels, finest first, as one map (B, 32, h, w); and the supervised branches' maps."""
        finest, *others = levels
        return sum((level.resampled_to(finest).maps for level in others), finest.maps), []


class Concatenated(MultiScale):
    """Row (iii): the four levels concatenated."""

    def __init__(self, backbone: str = VGG16) -> None:
        super().__init__(backbone)
        self.block = ConcatBlock(inputs=LEVELS)

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        return self.block(*(level.resampled_to(levels[0]) for level in levels))


class FusionChain(nn.Module):
    """One level of a path. It merges its inputs in turn, each time at the newer input's resolution."""

    def __init__(self, inputs: int, block: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(block() for _ in range(inputs - 1))

    def forward(self, inputs: list[Features]) -> tuple[list[Features], list[BandPrediction]]:
        merged = inputs[:1]
        branches = []
        for block, new in zip(self.blocks, inputs[1:], strict=True):
            maps, predictions = block(merged[-1].resampled_to(new), new)
            merged.append(Features(maps, merged[-1].bands | new.bands))
            branches += predictions
        return merged[1:], branches


class Mbttbf(MultiScale):
    """Rows (iv) to (ix): one or both paths, of `depth` levels each, with their ends joined by attention."""

    def __init__(
        self,
        block: Callable[[], nn.Module],
        paths: Sequence[str] = (BOTTOM_TOP, TOP_BOTTOM),
        depth: int = 2,
        backbone: str = VGG16,
    ) -> None:
        super().__init__(backbone)
        self.paths = nn.ModuleDict()
        for path in paths:
            self.paths[path] = nn.ModuleList(FusionChain(LEVELS - level, block) for level in range(depth))
        if TOP_BOTTOM not in paths:  # Alone, the bottom-top path ends at conv6.
            self.stride = Baseline.stride
        ends = len(paths) * depth
        self.attention = AttentionFusion(ends) if ends > 1 else None

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        ends = []
        branches = []
        for path, chains in self.paths.items():
            features = levels if path == BOTTOM_TOP else levels[::-1]
            for chain in chains.children():
                features, predictions = chain(features)
                ends.append(features[-1])
                branches += predictions
        if self.attention is None:
            return ends[0].maps, branches
        return self.attention([end.resampled_to(levels[0]).maps for end in ends]), branches
