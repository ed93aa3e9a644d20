"""Decoded photos in memory, for the trainer and for `CropDataset`.

Decoding a photo costs as much as ten crops. Nothing is evicted, since training goes round all photos.
"""

import ctypes
import math
from collections.abc import Sequence
from multiprocessing import RawArray
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import get_worker_info

from gtbuild.shards.samples import Sample
from gtbuild_models.data.splits import Subset


class DecodedPhoto(NamedTuple):
    """The attributes of a `Sample` that a crop is cut from."""

    image: np.ndarray
    shape_hw: tuple[int, int]
    points_xy: np.ndarray
    head_sizes: np.ndarray
    sigmas_px: np.ndarray
    band_index: np.ndarray


class SharedPhotos:
    """Decoded photos in one block of memory. It can be pickled only for a new process, which shares it."""

    def __init__(self, samples: Subset[Sample], indices: Sequence[int]) -> None:
        # Unlike a shared tensor, this falls back on a temporary file where /dev/shm is small, as in Docker.
        self._block = RawArray(ctypes.c_uint8, sum(_decoded_bytes(samples[index]) for index in indices))
        self._starts_and_labels: dict[int, tuple[int, DecodedPhoto]] = {}
        start = 0
        for index in indices:
            photo = _decode(samples[index])
            self._starts_and_labels[index] = start, photo._replace(image=np.empty(0))
            self[index].image[:] = photo.image
            start += photo.image.nbytes

    def __contains__(self, index: int) -> bool:
        return index in self._starts_and_labels

    def __getitem__(self, index: int) -> DecodedPhoto:
        start, labels = self._starts_and_labels[index]
        return labels._replace(image=np.ndarray((*labels.shape_hw, 3), np.uint8, self._block, start))


class PhotoCache:
    """Keeps as many photos as fit into `most_bytes`. The others are decoded at each use."""

    def __init__(self, samples: Subset[Sample], most_bytes: float) -> None:
        self._samples = samples
        self._most_bytes = most_bytes
        self._shared: SharedPhotos | None = None
        self._kept: dict[int, DecodedPhoto] = {}
        self._kept_bytes = 0

    def fill(self) -> None:
        """Decode now, into memory that all later loader processes share, in every epoch."""
        indices = [index for index, sample in enumerate(self._samples) if self._take_room_for(sample)]
        self._shared = SharedPhotos(self._samples, indices)

    def __getitem__(self, index: int) -> DecodedPhoto:
        """The arrays may be the cache's own. Do not write to them."""
        if self._shared and index in self._shared:
            return self._shared[index]
        if index in self._kept:
            return self._kept[index]
        sample = self._samples[index]
        photo = _decode(sample)
        if self._take_room_for(sample):
            self._kept[index] = photo
        return photo

    def __getstate__(self) -> dict[str, Any]:
        """A new process gets the shared photos. Any other copy fills a cache of its own as it goes."""
        is_for_new_process = get_spawning_popen() is not None
        if self._shared and is_for_new_process:
            return vars(self)
        return vars(PhotoCache(self._samples, self._most_bytes))

    def _take_room_for(self, sample: Sample) -> bool:
        """Whether the photo fits. If so, its bytes now count as kept."""
        worker = get_worker_info()
        own_bytes = self._most_bytes / (worker.num_workers if worker else 1)
        if self._kept_bytes + _decoded_bytes(sample) > own_bytes:
            return False
        self._kept_bytes += _decoded_bytes(sample)
        return True


def _decoded_bytes(sample: Sample) -> int:
    return 3 * math.prod(sample.shape_hw)


def _decode(sample: Sample) -> DecodedPhoto:
    return DecodedPhoto._make(getattr(sample, name) for name in DecodedPhoto._fields)
