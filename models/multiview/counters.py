"""The single-view counters that `--backbone` chooses from, and one view's density by any counter."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.csrnet import CsrNet
from gtbuild_models.density_network import UNIT_AREA_PX, DensityHead, DensityNetwork, Prediction
from gtbuild_models.detr import WIDTH, DetrEncoder
from gtbuild_models.layers import conv_relu
from gtbuild_models.multiview.views import STRIDE
from gtbuild_models.networks import create_network
from gtbuild_models.resnet import ResNet
from gtbuild_models.vgg import VGG19_BLOCKS, Vgg


class LightCounter(DensityNetwork):
    """Half of ResNet-18, and a narrow dilated decoder."""

    stride = 4

    def __init__(self) -> None:
        super().__init__(ResNet())
        self.decoder = nn.Sequential(
            conv_relu(128, 96, dilation=2),
            conv_relu(96, 64, dilation=2),
            conv_relu(64, 128),
            nn.PixelShuffle(2),
        )
        self.head = DensityHead(32)

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.decoder(self.last_level(images)))


class DmCount(DensityNetwork):
    """DM-Count's network (Wang et al., NeurIPS 2020): VGG19, enlarged to stride 8, and two layers."""

    stride = 8

    def __init__(self) -> None:
        super().__init__(Vgg(5, VGG19_BLOCKS))
        enlarge = nn.Upsample(scale_factor=2, mode="bilinear")
        self.decoder = nn.Sequential(enlarge, conv_relu(512, 256), conv_relu(256, 128))
        self.head = DensityHead(128)

    def forward(self, images: Tensor) -> Prediction:
        return self.prediction(self.decoder(self.last_level(images)))


COUNTERS: dict[str, Callable[[], DensityNetwork]] = {
    "resnet18": LightCounter,
    "vgg7": lambda: CsrNet(Vgg(3), channels=256, stride=4),
    "csrnet": CsrNet,
    "dm-count": DmCount,
    "cltr": lambda: CsrNet(DetrEncoder(), channels=WIDTH, stride=32),
}


def create_counter(name: str) -> DensityNetwork:
    """One of these or, for a frozen counter, any single-view network."""
    return COUNTERS[name]() if name in COUNTERS else create_network(name)


def count_within(network: DensityNetwork, images: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
    """Heads per cell of `STRIDE` pixels inside the (B, 1, h, w) regions, and the network's features."""
    prediction, (rows, columns) = network(images), regions.shape[2:]
    density = F.interpolate(prediction.density, scale_factor=network.stride / STRIDE)[..., :rows, :columns]
    return density * regions * (STRIDE**2 / UNIT_AREA_PX), prediction.features
