"""The whole of WSCF-MVCC: from views to the scene's count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild.shards.frames import View
from gtbuild_models.counter import check_finite
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork
from gtbuild_models.engine.device import Device
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.multiview.head_matching import HeadMatching
from gtbuild_models.multiview.homography import EntryRegression, HomographyNetwork, RayRegression
from gtbuild_models.multiview.view_weights import Fusion, ViewMaps, field_of_view_weights, scene_count
from gtbuild_models.multiview.views import FEATURE_STRIDE, STRIDE, ViewInput, read_view
from gtbuild_models.networks import create_network
from gtbuild_models.padding import padded

HOMOGRAPHY_NETWORKS: dict[str, Callable[[], HomographyNetwork]] = {
    "entries": EntryRegression,
    "rays": RayRegression,
    "matches": HeadMatching,
}


@dataclass(frozen=True)
class SceneCount:
    count: float
    field_of_view_count: float
    densities: np.ndarray  # (V, h, w): heads per cell of 4 pixels
    weights: np.ndarray  # (V, h, w)
    homographies: np.ndarray  # (V, V, 3, 3)

    @property
    def view_counts(self) -> np.ndarray:
        return self.densities.sum(axis=(1, 2), dtype=float)


def count_within(network: DensityNetwork, images: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
    """Heads per cell of `STRIDE` pixels inside the (B, 1, h, w) regions, and the counter's features."""
    prediction = network(images)
    rows, columns = regions.shape[2:]
    density = F.interpolate(prediction.density, scale_factor=network.stride / STRIDE)[..., :rows, :columns]
    return density * regions * (STRIDE**2 / UNIT_AREA_PX), prediction.features


class SceneNetwork(nn.Module):
    """It is built, with random weights, from a run's settings as settings.json holds them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        recipe = settings["recipe"]
        self.counter = create_network(settings["counter"], settings.get("counter_backbone", AUTO))
        self.homography = HOMOGRAPHY_NETWORKS[recipe["homography"]]()
        self.fusion = Fusion(
            self.counter.head.in_channels,
            self.homography.channels,
            uses_distance="dist" in recipe["variant"],
            nearness_power=recipe["nearness_power"],
        )

    def view_maps(self, view: ViewInput, device: Device) -> ViewMaps:
        """One view alone, so that its maps do not depend on which others it comes with."""
        height, width = view.image.shape[:2]
        image = device.images(torch.from_numpy(padded(view.image.numpy()))[None])  # (1, 3, H, W)
        region = device.put(view.region)[None, None].float()
        distance = device.put(view.distance)[None, None].float()
        with device.autocast():
            density, counting = count_within(self.counter, image, region)
            geometry = self.homography(image[..., :height, :width])
        counting = F.interpolate(counting, [side // FEATURE_STRIDE for side in image.shape[2:]], mode="area")
        counting = counting[..., : distance.shape[2], : distance.shape[3]]
        # Detached, so that the matching maps, which come from head positions, never teach a weak counter.
        return ViewMaps(density, region, distance, counting.detach(), geometry.detach())

    def pair_up(self, views: Sequence[ViewMaps]) -> tuple[ViewMaps, Tensor]:
        """The views as one batch, and the (V, V, 3, 3) homographies between them."""
        maps = ViewMaps(*map(torch.cat, zip(*views, strict=True)))
        with torch.no_grad():
            return maps, self.homography.homographies(maps.geometry)

    @torch.no_grad()
    def count(self, views: Sequence[ViewMaps]) -> SceneCount:
        maps, homographies = self.pair_up(views)
        weights = self.fusion(maps, homographies).views
        count = scene_count(weights, maps.density).item()
        check_finite(count)
        return SceneCount(
            count,
            scene_count(field_of_view_weights(maps.region, homographies), maps.density).item(),
            *(part.cpu().numpy() for part in (maps.density[:, 0], weights[:, 0], homographies)),
        )

    @torch.no_grad()
    def count_views(self, views: Sequence[ViewInput], device: Device) -> SceneCount:
        return self.count([self.view_maps(view, device) for view in views])


@dataclass
class MapCache:
    """The maps of the newest views. They hold while the counter and the homography network stay fixed."""

    network: SceneNetwork
    device: Device
    most_bytes: int = 2 << 30
    _maps: dict[str, ViewMaps] = field(default_factory=dict)

    def __call__(self, views: Sequence[View | ViewInput]) -> list[ViewMaps]:
        """A view of the shards is decoded only if its maps are not at hand."""
        return [self._maps.get(view.name) or self._add(view) for view in views]

    @torch.no_grad()
    def _add(self, view: View | ViewInput) -> ViewMaps:
        maps = self.network.view_maps(read_view(view) if isinstance(view, View) else view, self.device)
        self._maps[view.name] = maps
        if len(self._maps) * sum(part.nbytes for part in maps) > self.most_bytes:
            del self._maps[next(iter(self._maps))]  # The oldest.
        return maps
