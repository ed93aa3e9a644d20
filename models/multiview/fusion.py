"""Matching, confidence, and the weights of equation 4."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.layers import conv_relu
from gtbuild_models.multiview.projection import project

CHANNELS = 16
MATCH_PRIOR = 4.0  # A logit: untrained, nearly everybody inside another view is taken to be seen by it.
# Heads are not on one plane, so one inside a region can land just outside it. There M decides.
MARGIN_CELLS = 2
_LEAST_CONFIDENCE = 1e-4


class ViewMaps(NamedTuple):
    """All that is computed once for a view. Each entry is (V, C, h, w)."""

    density: Tensor  # D: heads per cell, inside the region
    region: Tensor
    distance: Tensor  # This and the counting features have cells of twice the side.
    counting: Tensor  # F^c
    geometry: Tensor  # F^h


class Weights(NamedTuple):
    views: Tensor  # W: (V, 1, h, w)
    matching: Tensor  # M: (V, V - 1, h, w), each view against the `others` than itself


def others(view: int, views: int) -> list[int]:
    return [other for other in range(views) if other != view]


def scene_count(weights: Tensor, density: Tensor) -> Tensor:
    """Equation 5."""
    return (weights * density).sum()


def field_of_view_weights(regions: Tensor, homographies: Tensor) -> Tensor:
    """1 / the number of views whose region covers a cell."""
    pairs = [(view, others(view, len(regions))) for view in range(len(regions))]
    return torch.stack([1 / (1 + project(regions[j], homographies[i, j]).sum(dim=0)) for i, j in pairs])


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
            _Logit(MATCH_PRIOR),
        )
        self.geometry = conv_relu(geometry_channels, CHANNELS, size=1)
        self.distance = (
            nn.Sequential(conv_relu(1, CHANNELS), conv_relu(CHANNELS, CHANNELS)) if uses_distance else None
        )
        self.confidence = nn.Sequential(conv_relu((1 + uses_distance) * CHANNELS, CHANNELS), _Logit(0.0))

    def forward(self, maps: ViewMaps, homographies: Tensor) -> Weights:
        shape, coarse = maps.density.shape[2:], maps.distance.shape[2:]
        counting = self.counting(_unit_scale(maps.counting))
        features = torch.cat([counting.float(), F.interpolate(maps.region, coarse, mode="area")], dim=1)
        confidence = _resized(self._confidence(maps), shape)
        reach = F.max_pool2d(maps.region, 2 * MARGIN_CELLS + 1, stride=1, padding=MARGIN_CELLS)
        offers = torch.cat([confidence * reach, reach], dim=1)
        weights, matching = [], []
        for i in range(len(features)):  # A view's pairs are one batch; all pairs at once would need V² maps.
            j = others(i, len(features))
            aligned = project(features[j], homographies[i, j])
            match = _resized(self.matching(torch.cat([features[[i]].expand_as(aligned), aligned], 1)), shape)
            offered, covered = project(offers[j], homographies[i, j]).split(1, dim=1)
            weights.append(confidence[i] / (confidence[i] + (offered * match).sum(dim=0)))
            matching.append((covered * match)[:, 0])
        return Weights(torch.stack(weights), torch.stack(matching))

    def _confidence(self, maps: ViewMaps) -> Tensor:
        cues = [_resized(self.geometry(_unit_scale(maps.geometry)), maps.distance.shape[2:])]
        if self.distance is None:
            return self.confidence(cues[0]) + _LEAST_CONFIDENCE
        distance = maps.distance.clamp(min=1e-3)
        learned = self.confidence(torch.cat([*cues, self.distance(distance.log())], dim=1))
        # One count for each frame is too little to learn from nothing that nearer views count better.
        return (learned + _LEAST_CONFIDENCE) / distance**self.nearness_power


class _Logit(nn.Conv2d):
    """A probability that starts as the same number everywhere."""

    def __init__(self, start: float) -> None:
        super().__init__(CHANNELS, 1, 1)
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.get_parameter("bias"), start)

    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):
            return super().forward(maps.float()).sigmoid()


def _unit_scale(features: Tensor) -> Tensor:
    """Counters differ in the scale of their features by orders of magnitude."""
    features = features.float()
    return features / (features.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-12).sqrt()


def _resized(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps.float(), tuple(shape), mode="bilinear")


def matching_loss(matching: Tensor, matched: Tensor, judged: Tensor) -> Tensor:
    """Equation 3, where `judged` is `matched`. With the unmatched heads in it too, there are negatives."""
    return torch.linalg.vector_norm((matching - matched.float()) * judged, dim=(2, 3)).sum()
