"""The whole of WSCF-MVCC: from views to the scene's count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.density_network import padded
from gtbuild_models.device import Device
from gtbuild_models.multiview.counters import count_within, create_counter
from gtbuild_models.multiview.fusion import Fusion, ViewMaps, field_of_view_weights, scene_count
from gtbuild_models.multiview.homography import EntryRegression, HomographyNetwork, RayRegression
from gtbuild_models.multiview.matches import HeadMatching
from gtbuild_models.multiview.recipe import SceneRecipe
from gtbuild_models.multiview.views import FEATURE_STRIDE, CameraMaps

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


class SceneNetwork(nn.Module):
    def __init__(self, counter: str, recipe: SceneRecipe) -> None:
        super().__init__()
        self.counter, self.homography = create_counter(counter), HOMOGRAPHY_NETWORKS[recipe.homography]()
        self.fusion = Fusion(
            self.counter.head.in_channels,
            self.homography.channels,
            "dist" in recipe.variant,
            recipe.nearness_power,
        )

    def view_maps(self, rgb: np.ndarray, camera: CameraMaps, device: Device) -> ViewMaps:
        """One view alone, so that its maps do not depend on which others it comes with."""
        region, distance = (device.put(torch.from_numpy(part))[None, None].float() for part in camera)
        image = device.images(torch.from_numpy(padded(rgb))[None])
        with device.autocast():
            density, counting = count_within(self.counter, image, region)
            geometry = self.homography(image[..., : rgb.shape[0], : rgb.shape[1]])
        counting = F.interpolate(counting, [side // FEATURE_STRIDE for side in image.shape[2:]], mode="area")
        counting = counting[..., : distance.shape[2], : distance.shape[3]]
        # Detached, so that the matching maps, which come from head positions, never teach a weak counter.
        return ViewMaps(density, region, distance, counting.detach(), geometry.detach())

    def pair_up(self, views: Sequence[ViewMaps]) -> tuple[ViewMaps, Tensor]:
        """The views as one batch, and the homographies between them."""
        maps = ViewMaps(*map(torch.cat, zip(*views, strict=True)))
        with torch.no_grad():
            return maps, self.homography.homographies(maps.geometry)

    @torch.no_grad()
    def count(self, views: Sequence[ViewMaps]) -> SceneCount:
        maps, homographies = self.pair_up(views)
        weights = self.fusion(maps, homographies).views
        return SceneCount(
            scene_count(weights, maps.density).item(),
            scene_count(field_of_view_weights(maps.region, homographies), maps.density).item(),
            *(part.cpu().numpy() for part in (maps.density[:, 0], weights[:, 0], homographies)),
        )
