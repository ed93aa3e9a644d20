"""The trainer's crops as a torch `Dataset`, for other people's networks and loops."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.utils.data import Dataset

from gtbuild.density import band_maps
from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import SCALE_MAPS
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import DEFAULT_VAL_SHARE, assign_roles, folds_of
from gtbuild_models.data.crops import Crop, colour_jitter, cut_crop, random_window
from gtbuild_models.data.photo_cache import DecodedPhoto, PhotoCache
from gtbuild_models.data.splits import Subset, with_role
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
from gtbuild_models.padding import padded


class CropDataset(Dataset[TorchSample]):
    """Crops of the photos of one split, with their heads and maps. See docs/own-training-code.md.

    `train` gives a new crop at each call. `val` and `test` always give the same, with no zoom, flip or
    jitter. With `crop_px=None` a sample is a whole photo as it is, padded to a multiple of `stride`.

    A sample is a dict:
        image           (3, H, W) float32, normalised as for ImageNet; uint8 with `normalise=False`
        points_xy       (N, 2) float32, in pixels of `image`
        head_sizes      (N,) float32, likewise
        density         (1, H / stride, W / stride) float32 heads per cell, which sums to N
        bands           (4, H / stride, W / stride), smallest heads first, which add up to `density`
        count           N
        name            The photo's
        labelled_count  Whole photos only: the label file's count, which published scores use
    """

    def __init__(
        self,
        shards: ShardSource,
        split: str,
        crop_px: int | None = 256,
        stride: int = 8,
        *,
        crops_per_photo: int = 1,
        max_zoom: float = BaseRecipe.max_zoom,
        flip: bool = True,
        light_jitter: float = BaseRecipe.light_jitter,
        head_crop_share: float = BaseRecipe.head_crop_share,
        normalise: bool = True,
        val_share: float = DEFAULT_VAL_SHARE,
        fold: int | None = None,
        official_split: bool = False,
        cache_gb: float = 2.0,
    ) -> None:
        check_positive(crop_px=crop_px, stride=stride, crops_per_photo=crops_per_photo)
        self._recipe = recipe_of_split(
            split,
            max_zoom=max_zoom,
            light_jitter=light_jitter,
            head_crop_share=head_crop_share,
            val_share=val_share,
        )
        self._flips = flip and split == "train"
        self._crops_per_photo = crops_per_photo
        self._normalise = normalise
        self.split = split
        self.crop_px = crop_px
        self.stride = stride
        whole_set = open_whole_set(shards, split, SCALE_MAPS)
        self.samples = _photos_of_split(whole_set, split, val_share, fold, official_split)
        self._names = [sample.name for sample in self.samples]
        self._photos = PhotoCache(self.samples, cache_gb * 1e9 if crop_px else 0)
        self._photos.fill()

    def __len__(self) -> int:
        return len(self.samples) * self._crops_per_photo

    def __getitem__(self, index: int) -> TorchSample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[TorchSample]:
        """A `DataLoader` asks for a batch at once. Its pixels are then written once, to where they stay."""
        indices = [range(len(self))[index] for index in indices]  # A range knows -1, and raises IndexError.
        positions = [index % len(self.samples) for index in indices]
        if not self.crop_px:
            return [self._whole(position) for position in positions]
        photos = [self._photos[position] for position in positions]
        randoms = randoms_for(indices, self.split)
        crops = list(map(partial(self._cut, self.crop_px), photos, randoms, strict=True))
        images = image_tensor([crop.image for crop in crops], self._normalise)
        return list(map(self._sample, positions, crops, images, strict=True))

    def _cut(self, crop_px: int, photo: DecodedPhoto, random: np.random.Generator) -> Crop:
        window = random_window(photo.points_xy, photo.shape_hw, crop_px, self._recipe, random)
        if not self._flips:
            window = replace(window, flip=False)
        crop = cut_crop(photo, window, self.samples.shards.settings, self.stride)
        return crop._replace(image=colour_jitter(crop.image, self._recipe.light_jitter, random))

    def _whole(self, position: int) -> TorchSample:
        photo = self.samples[position]
        bands = band_maps(photo.points_xy, photo.sigmas_px, photo.band_index, photo.shape_hw, self.stride)
        crop = Crop(padded(photo.image, self.stride), bands, photo.points_xy, photo.head_sizes)
        sample = self._sample(position, crop, image_tensor([crop.image], self._normalise)[0])
        sample["labelled_count"] = photo.labelled_count
        return sample

    def _sample(self, position: int, crop: Crop, image: torch.Tensor) -> TorchSample:
        return TorchSample(
            image=image,
            points_xy=torch.from_numpy(crop.points_xy.astype(np.float32)),
            head_sizes=torch.from_numpy(crop.head_sizes.astype(np.float32)),
            density=torch.from_numpy(crop.bands.sum(axis=0, keepdims=True)),
            bands=torch.from_numpy(crop.bands),
            count=len(crop.points_xy),
            name=self._names[position],
        )


def _photos_of_split(
    shards: Shards, split: str, val_share: float, fold: int | None, official: bool
) -> Subset[Sample]:
    folds = folds_of(shards)
    if fold is not None and fold not in folds:
        raise GtbuildError(f"{shards.folder}: has no fold {fold!r}; its folds: {some_of(folds) or 'none'}")
    roles = assign_roles(shards, val_share, fold, official)
    if split not in roles:
        remedy = f" It is tested in folds: give fold={folds[0]}." if folds and split == "test" else ""
        raise GtbuildError(f"{shards.folder}: has no {split} photos.{remedy}")
    return with_role(shards, roles, split)
