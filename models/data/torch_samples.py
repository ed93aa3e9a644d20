"""What the data sets for other people's training code share: their samples, batches and random numbers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numba
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from gtbuild.errors import GtbuildError
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.shards.reader import Shards, open_shards
from gtbuild_models.engine.recipe import BaseRecipe

IMAGENET_MEAN_RGB = (0.485, 0.456, 0.406)
IMAGENET_STD_RGB = (0.229, 0.224, 0.225)
_PER_HEAD = ("points_xy", "head_sizes", "person_ids")  # Their lengths differ, so they cannot be stacked.

ShardSource = str | os.PathLike[str] | Shards


class TorchSample(dict[str, Any]):
    """A dict that a `DataLoader` batches with `collate`, even if it was not told to."""


def collate(samples: Sequence[dict[str, Any]], **_torch_options: Any) -> dict[str, Any]:
    """Stack the samples' entries. Those with a row for each head become lists, with one item a sample."""
    batch: dict[str, Any] = {}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        if key in _PER_HEAD:
            batch[key] = _in_one_storage(values)
        elif isinstance(values[0], list):
            batch[key] = values
        else:
            batch[key] = _stacked(key, values)
    return batch


default_collate_fn_map[TorchSample] = collate  # The way to extend `default_collate` that torch documents.


def _in_one_storage(values: list[Any]) -> list[Any]:
    """Each storage that leaves a loader process costs a file descriptor, and time."""
    if not isinstance(values[0], Tensor):
        return values
    return list(torch.cat(values).split([len(value) for value in values]))


def _stacked(key: str, values: list[Any]) -> Any:
    if not isinstance(values[0], Tensor):
        return default_collate(values)
    shapes = sorted({tuple(value.shape) for value in values})
    if len(shapes) > 1:
        raise GtbuildError(
            f"A batch holds `{key}` in the shapes {shapes[0]} and {shapes[1]}. "
            "Take batch_size=1, or give the data set a crop_px, or a number of views."
        )
    whole = values[0]._base  # `CropDataset` makes a batch's images as the rows of one tensor.
    if whole is None or len(whole) != len(values):
        return default_collate(values)
    is_in_order = all(map(Tensor.is_set_to, values, whole, strict=True))
    return whole if is_in_order else default_collate(values)


def image_tensor(pictures: Sequence[np.ndarray], normalise: bool) -> Tensor:
    """B pictures of (H, W, 3) uint8 as (B, 3, H, W): float32 as ImageNet's networks take them, or uint8."""
    if not normalise:
        return torch.from_numpy(np.stack([cv2.split(rgb) for rgb in pictures]))
    images = np.empty((len(pictures), 3, *pictures[0].shape[:2]), np.float32)
    for rgb, image in zip(pictures, images, strict=True):
        _normalise(rgb.ravel(), image.reshape(3, -1))
    return torch.from_numpy(images)


@numba.njit(cache=True, nogil=True)
def _normalise(interleaved: np.ndarray, planes: np.ndarray) -> None:
    """One pass that converts, scales and reorders. With a pass for each, this would cost half a crop."""
    for channel in range(3):
        gain = np.float32(1 / (255 * IMAGENET_STD_RGB[channel]))
        offset = np.float32(IMAGENET_MEAN_RGB[channel] / IMAGENET_STD_RGB[channel])
        for pixel in range(planes.shape[1]):
            planes[channel, pixel] = np.float32(interleaved[3 * pixel + channel]) * gain - offset


def recipe_of_split(split: str, **settings: Any) -> BaseRecipe:
    """The checked settings of the crops. Only those for training are zoomed and jittered."""
    recipe = BaseRecipe(**settings)
    return recipe if split == "train" else replace(recipe, max_zoom=1.0, light_jitter=0.0)


def randoms_for(indices: Sequence[int], split: str) -> list[np.random.Generator]:
    """The random numbers of each of some samples. Outside training they are the same at each call.

    Training draws on torch's generator, which a `DataLoader` seeds anew for each epoch and each process.
    The indices keep apart the processes of a distributed run that were all given one seed.
    """
    if split != "train":
        return [np.random.default_rng(index) for index in indices]
    draw = int(torch.randint(1 << 62, ()))
    return [np.random.default_rng([draw, *indices])] * len(indices)


def open_whole_set(source: ShardSource, split: str, kind: str, views: int | None = None) -> Shards:
    """All splits of a set, even of one that was opened in part: leaks can only be found in the whole."""
    if split not in SPLITS:
        raise GtbuildError(f"unknown split {split!r}; the splits are {', '.join(SPLITS)}")
    shards = open_shards(source.folder if isinstance(source, Shards) else source, views=views)
    if shards.kind != kind:
        fitting = "CropDataset" if shards.kind == SCALE_MAPS else "MultiViewDataset"
        raise GtbuildError(f"{shards.folder}: these shards come from `{shards.kind}`. Use {fitting}.")
    shards.require_pictures()
    return shards


def check_positive(**settings: int | None) -> None:
    for name, value in settings.items():
        if value is not None and (not isinstance(value, int | np.integer) or value < 1):
            raise GtbuildError(f"{name} must be a positive whole number, not {value!r}")
