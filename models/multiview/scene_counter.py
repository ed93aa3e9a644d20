"""A trained multi-view run as a function from one photo per camera to the scene's count."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from gtbuild.density import map_shape
from gtbuild.errors import GtbuildError, some_of
from gtbuild.images import load_photo, resize
from gtbuild.limits import MAX_VIEWS
from gtbuild.manifest import HOMOGRAPHIES
from gtbuild.multiview import distance
from gtbuild.multiview.geometry import DUMMY
from gtbuild_models.engine.device import Device, pick_device
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.run_folder import open_model
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.network import SceneCount, SceneNetwork
from gtbuild_models.multiview.views import FEATURE_STRIDE, ViewInput, region_cells
from gtbuild_models.single_view.regions import check_mask_fits, same_proportions

UNKNOWN = "unknown"  # In the place of a camera's name.


@dataclass(frozen=True)
class SceneCounter:
    """`SceneCounter.load("runs/a").predict(["north.jpg", "south.jpg"]).count`"""

    network: SceneNetwork
    device: Device
    header: dict[str, Any]
    cameras: KnownCameras
    shape_hw: tuple[int, int]

    @classmethod
    def load(cls, run: Path | str, device: str = AUTO) -> SceneCounter:
        """Load a run folder's model, or a model file."""
        with open_model(run, HOMOGRAPHIES) as model:
            network = SceneNetwork(model.header["settings"])
            model.load_into(network)
            cameras = KnownCameras(model.header["cameras"], model.groups["cameras"])
            shape_hw = tuple(model.header["settings"]["shards"]["shape_hw"])
        chosen = pick_device(device, model.header.get("fp32", False))
        chosen.place(network)
        return cls(network, chosen, model.header, cameras, shape_hw)

    def predict(self, paths: Sequence[Path | str]) -> SceneCount:
        """Count the scene in these photos, one for each camera, in any order."""
        return self.count(self.open_views(paths))

    def count(self, views: Sequence[ViewInput]) -> SceneCount:
        """The scene's count, or a refusal if the model cannot tell how these cameras overlap."""
        scene = self.network.count_views(views, self.device)
        names = [view.name for view in views]
        if len(views) == 1 or self.cameras.are_one_rig(names):
            return scene
        if self.header["settings"]["recipe"]["homography"] != "matches":
            raise GtbuildError(
                f"These photos are not all from one rig that this run knows (cameras: {some_of(names, 20)}), "
                "so it cannot tell whom they share. If they are, name each with --camera. Otherwise train "
                'on these cameras, or with homography = "matches" in a --config file.'
            )
        overlaps = ~np.isclose(scene.homographies, DUMMY).all(axis=(2, 3))  # (V, V)
        groups, group_of_view = connected_components(overlaps, directed=False)
        if groups > 1:
            listed = "; ".join(
                some_of(list(np.flatnonzero(group_of_view == n) + 1), 20) for n in range(groups)
            )
            raise GtbuildError(
                f"Too few shared people were found to relate these groups of photos: {listed}. "
                "If they do not overlap, count each group by itself, and add the counts."
            )
        return scene

    def open_views(
        self, paths: Sequence[Path | str], names: Sequence[str] = (), masks: Sequence[np.ndarray] = ()
    ) -> list[ViewInput]:
        """Open photos. `names` are their cameras; `masks` are one for each, or one for unknown cameras."""
        if not 1 <= len(paths) <= MAX_VIEWS:
            raise GtbuildError(f"A scene has 1 to {MAX_VIEWS} photos, one for each camera, not {len(paths)}.")
        if len(names) not in (0, len(paths)) or len(masks) not in (0, 1, len(paths)):
            raise GtbuildError(f"Give --camera and --roi once for each of the {len(paths)} photos, in order.")
        views = []
        for index, path in enumerate(paths):
            view, photo_hw = self._open_view(path, names[index] if names else None)
            if len(masks) == len(paths) or (masks and view.name == UNKNOWN):
                view = view._replace(region=self._region(path, photo_hw, masks[index % len(masks)]))
            views.append(view)
        if len(masks) == 1 < len(paths) and all(view.name != UNKNOWN for view in views):
            raise GtbuildError(
                "A single --roi is for unknown cameras, and all are known. Give one per photo."
            )
        if not names:
            _refuse_other_moments(paths, views)
        return views

    def _open_view(self, path: Path | str, name: str | None) -> tuple[ViewInput, tuple[int, int]]:
        """The photo stretched to the run's size, as the shards' pictures are; and its own shape."""
        if name not in (None, UNKNOWN, *self.cameras.names):
            choices = some_of([UNKNOWN, *self.cameras.names], 20)
            raise GtbuildError(f"This run has no camera {name!r}. Choose from: {choices}.")
        photo = load_photo(path)
        photo.shape_hw = self.shape_hw
        rgb = photo.rgb_as_stored()
        recognised = self.cameras.recognise(rgb) or UNKNOWN
        name = name or recognised
        if name not in (UNKNOWN, recognised) and not same_proportions(photo.original_shape_hw, self.shape_hw):
            raise GtbuildError(
                f"{path}: has other proportions than camera {name}'s pictures in this run, and another "
                f"background. Give the whole picture, or --camera {UNKNOWN}."
            )
        region, distances = self._unknown_camera() if name == UNKNOWN else self.cameras.maps(name)
        return ViewInput(torch.from_numpy(rgb), region, distances, name), photo.original_shape_hw

    def _unknown_camera(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The whole picture counts, and higher rows are taken to be farther away."""
        by_row = distance.relative([distance.from_rows(map_shape(self.shape_hw, FEATURE_STRIDE))])[0]
        return torch.from_numpy(region_cells(None, self.shape_hw)), torch.from_numpy(by_row)

    def _region(self, path: Path | str, photo_hw: tuple[int, int], mask: np.ndarray) -> torch.Tensor:
        check_mask_fits(path, photo_hw, mask)
        roi = resize(mask.astype(np.float32), self.shape_hw) > 0.5
        if not roi.any():
            raise GtbuildError(
                f"{path}: nothing is left of its mask at the run's size. Paint a larger region."
            )
        return torch.from_numpy(region_cells(roi, self.shape_hw))


def _refuse_other_moments(paths: Sequence[Path | str], views: Sequence[ViewInput]) -> None:
    names = [view.name for view in views]
    for path, view in zip(paths, views, strict=True):
        first = names.index(view.name)
        if view.name != UNKNOWN and not torch.equal(view.image, views[first].image):
            raise GtbuildError(
                f"{paths[first]} and {path}: both look like camera {view.name}. Give the photos of one "
                "moment, one for each camera. If these are two cameras, name each with --camera."
            )
