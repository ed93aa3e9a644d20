"""The frames of several cameras as a torch `Dataset`, for other people's networks and loops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import Dataset

from gtbuild.density import cell_coverage, region_density_map
from gtbuild.errors import GtbuildError
from gtbuild.manifest import HOMOGRAPHIES
from gtbuild.multiview.geometry import Status
from gtbuild.multiview.matching import matching_maps
from gtbuild.shards.frames import Frame, View
from gtbuild.shards.splits import DEFAULT_VAL_SHARE
from gtbuild_models.data.crops import Window, colour_jitter, picture_of, random_window, roi_of
from gtbuild_models.data.splits import choose_frames, with_role
from gtbuild_models.data.torch_samples import (
    ShardSource,
    TorchSample,
    check_positive,
    image_tensor,
    open_whole_set,
    randoms_for,
    recipe_of_split,
)
from gtbuild_models.engine.recipe import BaseRecipe


class MultiViewDataset(Dataset[TorchSample]):
    """The frames of one split, each with its V views. See docs/own-training-code.md.

    Views are whole unless `crop_px` is given. Then each is cut around the same random person, where it
    sees that person, and everything below describes the crops.

    A sample is a dict:
        image         (V, 3, H, W), as in `CropDataset`
        points_xy     V tensors (N, 2) float32, in pixels of `image`
        person_ids    V tensors (N,) int64. One person has the same id in every view
        density       (V, 1, h, w) float32 heads per cell of `stride` pixels
        roi           (V, 1, h, w) bool: the cells in which people are counted
        homographies  (V, V, 3, 3) float32. [i, j] takes normalised points of view i to view j
        fitted        (V, V) bool: false where that is the dummy matrix
        matching      (V, V, h, w) bool: the heads of view i that view j sees
        unmatched     (V, V, h, w) bool: those that it does not see
        count         The scene's count; of crops, the number of different people in them
        name, cameras The frame's, and the V cameras'
    """

    def __init__(
        self,
        shards: ShardSource,
        split: str,
        crop_px: int | None = None,
        stride: int = 8,
        *,
        views: int | None = None,
        max_zoom: float = BaseRecipe.max_zoom,
        light_jitter: float = BaseRecipe.light_jitter,
        normalise: bool = True,
        val_share: float = DEFAULT_VAL_SHARE,
    ) -> None:
        check_positive(crop_px=crop_px, stride=stride, views=views)
        self._recipe = recipe_of_split(
            split, max_zoom=max_zoom, light_jitter=light_jitter, head_crop_share=1.0, val_share=val_share
        )
        self._normalise = normalise
        self.split = split
        self.crop_px = crop_px
        self.stride = stride
        whole_set = open_whole_set(shards, split, HOMOGRAPHIES, views)
        if split == "test":
            self.samples = with_role(whole_set, [frame.split for frame in whole_set], split)
        else:
            self.samples = getattr(choose_frames(whole_set, val_share), split)
        if not self.samples:
            raise GtbuildError(f"{whole_set.folder}: has no {split} frames.")

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> TorchSample:
        index = range(len(self))[index]
        frame: Frame = self.samples[index]
        (random,) = randoms_for([index], self.split)
        windows = self._windows(frame, random)
        cuts = [self._cut(view, window, random) for view, window in zip(frame.views, windows, strict=True)]
        images, regions, densities, points_xy, person_ids = zip(*cuts, strict=True)
        head_size_px = self.samples.shards.settings["head_size_px"]
        matching = matching_maps(points_xy, person_ids, windows[0].shape_hw, self.stride, head_size_px)
        return TorchSample(
            image=image_tensor(images, self._normalise),
            points_xy=[torch.tensor(points, dtype=torch.float32) for points in points_xy],
            person_ids=[torch.tensor(ids) for ids in person_ids],
            density=torch.from_numpy(np.stack(densities)[:, None]),
            roi=torch.from_numpy(np.stack(regions)[:, None]),
            homographies=torch.tensor(_between_windows(frame, windows), dtype=torch.float32),
            fitted=torch.from_numpy(frame.status == Status.FITTED),
            matching=torch.from_numpy(matching["matching"]),
            unmatched=torch.from_numpy(matching["unmatched"]),
            count=len(np.unique(np.concatenate(person_ids))) if self.crop_px else frame.count,
            name=frame.name,
            cameras=[view.camera for view in frame.views],
        )

    def _windows(self, frame: Frame, random: np.random.Generator) -> list[Window]:
        """One for each view. None is mirrored, since a fixed camera never is."""
        if not self.crop_px:
            return [Window((0, 0), view.shape_hw, view.shape_hw) for view in frame.views]
        all_ids = np.concatenate([view.person_ids for view in frame.views])
        person = random.choice(all_ids) if len(all_ids) else None
        windows = []
        for view in frame.views:
            head_xy = view.points_xy[view.person_ids == person]
            window = random_window(head_xy, view.shape_hw, self.crop_px, self._recipe, random)
            windows.append(replace(window, flip=False))
        return windows

    def _cut(self, view: View, window: Window, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The window's picture, region, density map, heads and their ids."""
        image = colour_jitter(window.cut(picture_of(view)), self._recipe.light_jitter, random)
        coverage = cell_coverage(window.cut_mask(roi_of(view)), self.stride)
        rows, points_xy = window.heads(view.points_xy)
        sigma_px = self.samples.shards.settings["sigma_px"]
        density = region_density_map(points_xy, sigma_px, window.shape_hw, self.stride, coverage)
        return image, coverage > 0, density, points_xy, view.person_ids[rows]


def _between_windows(frame: Frame, windows: Sequence[Window]) -> np.ndarray:
    """The frame's (V, V, 3, 3) homographies, for points that are normalised to each view's window."""
    view_wh = np.array(frame.views[0].shape_hw[::-1])
    window_to_view = np.tile(np.eye(3), (len(windows), 1, 1))  # (V, 3, 3)
    for matrix, window in zip(window_to_view, windows, strict=True):
        window_wh = np.array(window.source_hw[::-1])
        matrix[:2, :2] = np.diag(window_wh / view_wh)
        matrix[:2, 2] = (2 * np.array(window.corner_xy) + window_wh) / view_wh - 1
    moved = np.linalg.inv(window_to_view)[None] @ frame.homographies @ window_to_view[:, None]
    moved /= np.abs(moved[..., 2:, 2:])  # The last entry is +1 or -1. Its sign tells what is behind a camera.
    is_fitted = frame.status == Status.FITTED
    return np.where(is_fitted[..., None, None], moved, frame.homographies)
