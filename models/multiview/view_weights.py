"""The fusion network: matching, confidence, and each view's weights by equation 4. V counts the views."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.multiview.projection import project
from gtbuild_models.networks.layers import conv_relu

CHANNELS = 16
MATCH_PRIOR = 4.0  # A logit: untrained, nearly everybody inside another view is taken to be seen by it.
# Heads are not on one plane, so one inside a region can land just outside it. There M decides.
MARGIN_CELLS = 2
_LEAST_CONFIDENCE = 1e-4
_LEAST_DISTANCE = 1e-3


class ViewMaps(NamedTuple):
    """All that is computed once for a view."""

    density: Tensor  # D, (V, 1, h, w): heads per cell, inside the region
    region: Tensor  # (V, 1, h, w)
    distance: Tensor  # (V, 1, h / 2, w / 2)
    counting: Tensor  # F^c, (V, C, h / 2, w / 2): the counter's features
    geometry: Tensor  # F^h, (V, C, any, any): the homography network's features


class ViewWeights(NamedTuple):
    views: Tensor  # W: (V, 1, h, w)
    matching: Tensor  # M: (V, V - 1, h, w), each view against the others


def without(rows: Tensor, index: int) -> Tensor:
    """All rows but one. Indexing with a list would make the GPU wait for a copy of that list."""
    return torch.cat([rows[:index], rows[index + 1 :]])


def project_others(maps: Tensor, homographies: Tensor, view: int) -> Tensor:
    """(V - 1, C, h, w): the other views' (V, C, h, w) maps, brought onto one view."""
    return project(without(maps, view), without(homographies[view], view))


def scene_count(weights: Tensor, density: Tensor) -> Tensor:
    """Equation 5."""
    return (weights * density).sum()


def field_of_view_weights(regions: Tensor, homographies: Tensor) -> Tensor:
    """(V, 1, h, w): 1 / the number of views whose region covers a cell."""
    others = [project_others(regions, homographies, view).sum(dim=0) for view in range(len(regions))]
    return 1 / (1 + torch.stack(others))


class Fusion(nn.Module):
    def __init__(
        self, counting_channels: int, geometry_channels: int, uses_distance: bool, nearness_power: float = 0.0
    ) -> None:
        super().__init__()
        self.nearness_power = nearness_power
        self.counting = conv_relu(counting_channels, CHANNELS, size=1)
        self.matching = nn.Sequential(
            conv_relu(2 * (CHANNELS + 1), CHANNELS),
            conv_relu(CHANNELS, CHANNELS, dilation=2),
            _Probability(MATCH_PRIOR),
        )
        self.geometry = conv_relu(geometry_channels, CHANNELS, size=1)
        self.distance = (
            nn.Sequential(conv_relu(1, CHANNELS), conv_relu(CHANNELS, CHANNELS)) if uses_distance else None
        )
        self.confidence = nn.Sequential(
            conv_relu((1 + uses_distance) * CHANNELS, CHANNELS), _Probability(first_logit=0.0)
        )

    def forward(self, maps: ViewMaps, homographies: Tensor) -> ViewWeights:
        """W = C / (C + the sum over the other views of their projected C x M)."""
        shape_hw = maps.density.shape[2:]
        counting = self.counting(_unit_scale(maps.counting)).float()
        features = torch.cat([counting, F.interpolate(maps.region, counting.shape[2:], mode="area")], dim=1)
        confidence = _resized(self._confidence(maps), shape_hw)  # C: (V, 1, h, w)
        wide_region = F.max_pool2d(maps.region, 2 * MARGIN_CELLS + 1, stride=1, padding=MARGIN_CELLS)
        to_project = torch.cat([confidence * wide_region, wide_region], dim=1)
        weights = []
        matching = []
        for view in range(len(features)):  # A view's pairs are one batch; all pairs would need V² maps.
            aligned = project_others(features, homographies, view)
            pairs = torch.cat([features[view].expand_as(aligned), aligned], dim=1)
            match = _resized(self.matching(pairs), shape_hw)  # M: (V - 1, 1, h, w)
            their_confidence, covered = project_others(to_project, homographies, view).split(1, dim=1)
            weights.append(confidence[view] / (confidence[view] + (their_confidence * match).sum(dim=0)))
            matching.append((covered * match)[:, 0])
        return ViewWeights(torch.stack(weights), torch.stack(matching))

    def _confidence(self, maps: ViewMaps) -> Tensor:
        """C, (V, 1, h / 2, w / 2): how far each view's count is trusted. Positive, since W divides by it."""
        geometry = _resized(self.geometry(_unit_scale(maps.geometry)), maps.distance.shape[2:])
        if self.distance is None:
            return self.confidence(geometry) + _LEAST_CONFIDENCE
        distance = maps.distance.clamp(min=_LEAST_DISTANCE)
        learned = self.confidence(torch.cat([geometry, self.distance(distance.log())], dim=1))
        # Nearer cameras count more accurately. One count per frame is too weak a signal to learn that,
        # so it is built in.
        return (learned + _LEAST_CONFIDENCE) / distance**self.nearness_power


class _Probability(nn.Conv2d):
    """A 1 x 1 convolution and a sigmoid, which start as the same number everywhere."""

    def __init__(self, first_logit: float) -> None:
        super().__init__(CHANNELS, 1, 1)
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.get_parameter("bias"), first_logit)

    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):
            return super().forward(maps.float()).sigmoid()


def _unit_scale(features: Tensor) -> Tensor:
    """Counters differ in the scale of their features by orders of magnitude."""
    mean_square = features.float().square().mean(dim=(1, 2, 3), keepdim=True)
    return features / (mean_square + 1e-12).sqrt()


def _resized(maps: Tensor, shape_hw: Sequence[int]) -> Tensor:
    return F.interpolate(maps.float(), tuple(shape_hw), mode="bilinear")


def matching_loss(matching: Tensor, matched: Tensor, judged: Tensor) -> Tensor:
    """Equation 3, on the `judged` cells of (V, V - 1, h, w) maps. The paper judges only `matched` ones."""
    return torch.linalg.vector_norm((matching - matched.float()) * judged, dim=(2, 3)).sum()
