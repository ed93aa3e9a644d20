"""MBTTBF-SCFB (Sindagi and Patel, ICCV 2019) and the other eight rows of the paper's Table 1."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from gtbuild_models.density_network import BandPrediction, DensityHead, DensityNetwork, Prediction
from gtbuild_models.fusion import CHANNELS, AttentionFusion, ConcatBlock, Features, resample
from gtbuild_models.layers import conv_relu
from gtbuild_models.vgg import Vgg

BOTTOM_TOP, TOP_BOTTOM = "bottom_top", "top_bottom"
LEVEL_CHANNELS = (256, 512, 512, 128)
# Rough root mean square of the pretrained conv3, conv4 and conv5 on photos. Dividing by it
# gives the four levels an equal say at the start.
LEVEL_SCALES = (3.0, 1.5, 0.5, 0.5)


class Baseline(DensityNetwork):
    """Row (i): VGG16 and conv6, with no fusion."""

    stride = 32

    def __init__(self, channels: int = LEVEL_CHANNELS[-1]) -> None:
        super().__init__(Vgg(5))
        self.conv6 = nn.Sequential(nn.MaxPool2d(2), conv_relu(512, LEVEL_CHANNELS[-1], size=1))
        self.head = DensityHead(channels)

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.conv6(self.last_level(images)))


class MultiScale(Baseline):
    """The baseline with conv3 to conv6 reduced to 32 channels each. Row (ii) adds them up."""

    stride = 4

    def __init__(self) -> None:
        super().__init__(CHANNELS)
        self.reductions = nn.ModuleList(conv_relu(channels, CHANNELS, size=1) for channels in LEVEL_CHANNELS)

    def forward(self, images: Tensor) -> Prediction:
        maps = self.backbone_levels(images, first_block=3)
        maps.append(self.conv6(maps[-1]))
        levels = [
            Features(reduce(each / scale), frozenset({band}))
            for band, (reduce, each, scale) in enumerate(
                zip(self.reductions, maps, LEVEL_SCALES, strict=True)
            )
        ]
        return self.prediction(*self.fuse(levels))

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        finest = levels[0].maps
        return sum((resample(level.maps, finest) for level in levels[1:]), finest), []


class Concatenated(MultiScale):
    """Row (iii): the four levels concatenated."""

    def __init__(self) -> None:
        super().__init__()
        self.block = ConcatBlock(inputs=len(LEVEL_CHANNELS))

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        return self.block(*(level._replace(maps=resample(level.maps, levels[0].maps)) for level in levels))


class FusionChain(nn.Module):
    """One level of a path: merges its inputs in turn, each time at the newer input's resolution."""

    def __init__(self, inputs: int, block: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(block() for _ in range(inputs - 1))

    def forward(self, inputs: list[Features]) -> tuple[list[Features], list[BandPrediction]]:
        carried, outputs, branches = inputs[0], [], []
        for block, new in zip(self.blocks, inputs[1:], strict=True):
            maps, predictions = block(carried._replace(maps=resample(carried.maps, new.maps)), new)
            carried = Features(maps, carried.bands | new.bands)
            outputs.append(carried)
            branches += predictions
        return outputs, branches


class Mbttbf(MultiScale):
    """Rows (iv) to (ix): one or both paths, `depth` levels each, their ends joined by attention."""

    def __init__(
        self, block: Callable[[], nn.Module], paths: Sequence[str] = (BOTTOM_TOP, TOP_BOTTOM), depth: int = 2
    ) -> None:
        super().__init__()
        self.paths = nn.ModuleDict(
            {
                path: nn.Sequential(
                    *(FusionChain(len(LEVEL_CHANNELS) - level, block) for level in range(depth))
                )
                for path in paths
            }
        )
        if TOP_BOTTOM not in paths:  # Alone, the bottom-top path ends at conv6.
            self.stride = Baseline.stride
        ends = len(paths) * depth
        self.attention = AttentionFusion(ends) if ends > 1 else None

    def fuse(self, levels: list[Features]) -> tuple[Tensor, list[BandPrediction]]:
        ends, branches = [], []
        for path, chains in self.paths.items():
            features = levels if path == BOTTOM_TOP else levels[::-1]
            for chain in chains.children():
                features, predictions = chain(features)
                ends.append(features[-1].maps)
                branches += predictions
        if self.attention is None:
            return ends[0], branches
        return self.attention([resample(maps, levels[0].maps) for maps in ends]), branches
