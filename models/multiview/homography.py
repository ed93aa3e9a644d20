"""What a homography network offers, and the paper's: features, their correlation, and a decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild.multiview.geometry import DUMMY
from gtbuild_models.backbone import ImageNetwork
from gtbuild_models.layers import conv_relu
from gtbuild_models.multiview.projection import landing_points, rays
from gtbuild_models.resnet import ResNet

SMALL_HW, GRID_HW, CHECKED_HW = (128, 224), (8, 14), (16, 16)


class PairTruth(NamedTuple):
    """One frame's ground truth for the homography network."""

    homographies: Tensor  # (V, V, 3, 3)
    overlap: Tensor  # (V, V) bool: false with the dummy matrix
    known: Tensor  # (V, V) bool: false where too few heads were paired to tell
    heads: Tensor  # (V, people, 2), normalised; NaN where a view does not see a person


class HomographyNetwork(ImageNetwork):
    channels: int

    def forward(self, images: Tensor) -> Tensor:
        """F^h: (V, `channels`, h, w)."""
        raise NotImplementedError

    def homographies(self, features: Tensor) -> Tensor:
        """(V, V, 3, 3), by the conventions of the shards."""
        raise NotImplementedError

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        """The parts of l_h."""
        raise NotImplementedError


class EntryRegression(HomographyNetwork):
    """Predicts all nine entries, under equation 2. The last one gives the matrix's sign."""

    channels, outputs = 64, 9

    def __init__(self) -> None:
        super().__init__(ResNet())
        self.reduce = nn.Conv2d(128, self.channels, 1)
        cells = GRID_HW[0] * GRID_HW[1]
        self.decoder = nn.Sequential(
            conv_relu(cells, 32), nn.Flatten(), nn.Linear(32 * cells, 256), nn.ReLU()
        )
        self.output = nn.Linear(256, self.outputs)

    def forward(self, images: Tensor) -> Tensor:
        small = F.adaptive_avg_pool2d(images.float(), SMALL_HW)
        features = self.reduce(F.adaptive_avg_pool2d(self.last_level(small), GRID_HW)).float()
        # Without their mean, which all cells share, the correlation shows what is where.
        return F.normalize(features - features.mean(dim=(2, 3), keepdim=True), dim=1)

    def _decode(self, features: Tensor) -> Tensor:
        """(V, V, `outputs`). In 16 bits, rounding the entries would move a point by pixels."""
        with torch.autocast(features.device.type, enabled=False):
            features = features.float()
            correlation = torch.einsum("ichw,jcn->ijnhw", features, features.flatten(2))
            return self.output(self.decoder(correlation.flatten(0, 1))).unflatten(0, correlation.shape[:2])

    def homographies(self, features: Tensor) -> Tensor:
        entries = self._decode(features)
        entries[..., 8] = torch.where(entries[..., 8] < 0, -1.0, 1.0)
        return _with_identity(entries.unflatten(-1, (3, 3)))

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        errors = (self._decode(features) - truth.homographies.flatten(2)).square().sum(dim=-1)
        return {"loss_entries": (errors * truth.known).sum()}


class RayRegression(EntryRegression):
    """Predicts an overlap flag, and a matrix of any scale that is judged by where it sends points."""

    outputs = 10

    def homographies(self, features: Tensor) -> Tensor:
        entries, overlap = self._decode(features).split(9, dim=-1)
        entries = entries / entries[..., 8:].abs().clamp(min=1e-9)
        dummy = entries.new_tensor(DUMMY.ravel())
        return _with_identity(torch.where(overlap > 0, entries, dummy).unflatten(-1, (3, 3)))

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        entries, overlap = self._decode(features).split(9, dim=-1)
        # Directions have no pole at the horizon, as points do, and they tell ahead from behind.
        predicted, true = (
            F.normalize(rays(H.reshape(-1, 3, 3), CHECKED_HW), dim=-1) for H in (entries, truth.homographies)
        )
        seen = (landing_points(true).abs() < 1).all(dim=-1)
        errors = ((predicted - true).norm(dim=-1) * seen).sum(dim=(1, 2)) / seen.sum(dim=(1, 2)).clamp(min=1)
        # Alone, that leaves the points outside free, and settles in wrong minima.
        unit, true_unit = (F.normalize(H.reshape(-1, 9), dim=-1) for H in (entries, truth.homographies))
        errors = errors + (unit - true_unit).square().sum(dim=-1)
        flags = F.binary_cross_entropy_with_logits(
            overlap[..., 0], truth.overlap.float(), truth.known.float()
        )
        return {"loss_rays": (errors * truth.overlap.flatten()).mean(), "loss_overlap": flags}


def _with_identity(homographies: Tensor) -> Tensor:
    own = torch.eye(len(homographies), dtype=torch.bool, device=homographies.device)
    return torch.where(own[..., None, None], torch.eye(3, device=homographies.device), homographies)
