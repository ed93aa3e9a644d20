"""What a homography network offers, and the paper's: features, their correlation, and a decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild.multiview.geometry import DUMMY
from gtbuild_models.backbone import RESNET18, Backbone, ImageNetwork
from gtbuild_models.multiview.projection import landing_points, rays
from gtbuild_models.multiview.views import FEATURE_STRIDE
from gtbuild_models.networks.layers import conv_relu

INPUT_HW = (128, 224)  # Pictures are shrunk to this size.
FEATURES_HW = (8, 14)
LOSS_GRID_HW = (16, 16)  # The points by which a matrix is judged.


class PairTruth(NamedTuple):
    """One frame's ground truth for the homography network."""

    homographies: Tensor  # (V, V, 3, 3)
    overlap: Tensor  # (V, V) bool: false with the dummy matrix
    known: Tensor  # (V, V) bool: false where too few heads were paired to tell
    heads: Tensor  # (V, people, 2), normalised; NaN where a view does not see a person


class HomographyNetwork(ImageNetwork):
    """`forward(images)` gives the features F^h of V views: (V, `channels`, h, w)."""

    channels: int

    def __init__(self) -> None:
        super().__init__(Backbone(RESNET18, [FEATURE_STRIDE]))

    def homographies(self, features: Tensor) -> Tensor:
        """(V, V, 3, 3), by the conventions of the shards."""
        raise NotImplementedError

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        """The parts of l_h."""
        raise NotImplementedError


class EntryRegression(HomographyNetwork):
    """Predicts all nine entries, under equation 2. The last one gives the matrix's sign."""

    channels = 64
    outputs = 9

    def __init__(self) -> None:
        super().__init__()
        cells = FEATURES_HW[0] * FEATURES_HW[1]
        self.reduce = nn.Conv2d(self.backbone.channels[-1], self.channels, 1)
        self.decoder = nn.Sequential(
            conv_relu(cells, 32), nn.Flatten(), nn.Linear(32 * cells, 256), nn.ReLU()
        )
        self.output = nn.Linear(256, self.outputs)

    def forward(self, images: Tensor) -> Tensor:
        small = F.adaptive_avg_pool2d(images.float(), INPUT_HW)
        features = self.reduce(F.adaptive_avg_pool2d(self.last_level(small), FEATURES_HW)).float()
        # Without their mean, which all cells share, the correlation shows what is where.
        return F.normalize(features - features.mean(dim=(2, 3), keepdim=True), dim=1)

    def _decode(self, features: Tensor) -> Tensor:
        """(V, V, `outputs`). In 16 bits, rounding the entries would move a point by pixels."""
        with torch.autocast(features.device.type, enabled=False):
            # (V, V, h x w, h, w): each cell of view j against each cell of view i.
            correlation = torch.einsum("ichw,jcn->ijnhw", features.float(), features.float().flatten(2))
            return self.output(self.decoder(correlation.flatten(0, 1))).unflatten(0, correlation.shape[:2])

    def homographies(self, features: Tensor) -> Tensor:
        entries = self._decode(features)
        entries[..., 8] = torch.where(entries[..., 8] < 0, -1.0, 1.0)
        return _with_identity(entries)

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        errors = (self._decode(features) - truth.homographies.flatten(2)).square().sum(dim=-1)  # (V, V)
        return {"loss_entries": (errors * truth.known).sum()}


class RayRegression(EntryRegression):
    """Predicts an overlap flag, and a matrix of any scale that is judged by where it sends points."""

    outputs = 10

    def homographies(self, features: Tensor) -> Tensor:
        entries, overlap_logits = self._decode(features).split(9, dim=-1)
        entries = entries / entries[..., 8:].abs().clamp(min=1e-9)
        dummy = torch.stack([entries.new_full((), entry) for entry in DUMMY.ravel().tolist()])  # No copy.
        return _with_identity(torch.where(overlap_logits > 0, entries, dummy))

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        entries, overlap_logits = self._decode(features).split(9, dim=-1)
        predicted = entries.reshape(-1, 3, 3)  # (V x V, 3, 3)
        true = truth.homographies.flatten(0, 1)
        # Directions have no pole at the horizon, as points do, and they tell ahead from behind.
        true_rays = F.normalize(rays(true, LOSS_GRID_HW), dim=-1)  # (V x V, h, w, 3)
        distances = (F.normalize(rays(predicted, LOSS_GRID_HW), dim=-1) - true_rays).norm(dim=-1)
        inside = (landing_points(true_rays).abs() < 1).all(dim=-1)
        ray_errors = (distances * inside).sum(dim=(1, 2)) / inside.sum(dim=(1, 2)).clamp(min=1)
        # Alone, that leaves the points outside the picture free, and settles in wrong minima.
        entry_errors = (F.normalize(predicted.flatten(1)) - F.normalize(true.flatten(1))).square().sum(dim=1)
        return {
            "loss_rays": ((ray_errors + entry_errors) * truth.overlap.flatten()).mean(),
            "loss_overlap": F.binary_cross_entropy_with_logits(
                overlap_logits[..., 0], truth.overlap.float(), weight=truth.known.float()
            ),
        }


def _with_identity(entries: Tensor) -> Tensor:
    """(V, V, 9) entries as (V, V, 3, 3) matrices, with the identity from each view to itself."""
    diagonal = torch.eye(len(entries), dtype=torch.bool, device=entries.device)[..., None, None]
    return torch.where(diagonal, torch.eye(3, device=entries.device), entries.unflatten(-1, (3, 3)))
