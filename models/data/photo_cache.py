"""Decoded photos in memory, for the trainer and for `CropDataset`.

Decoding a photo costs as much as ten crops. Nothing is evicted, since training goes round all photos.
"""

import math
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


class PhotoCache:
    """Keeps as many photos as fit into `most_bytes`. The others are decoded at each use."""

    def __init__(self, samples: Subset[Sample], most_bytes: float) -> None:
        self._samples = samples
        self._most_bytes = most_bytes
        self._kept: dict[int, DecodedPhoto] = {}
        self._kept_bytes = 0

    def fill(self) -> None:
        """Decode now. Loader processes that fork later all read this memory, in every epoch."""
        for index, sample in enumerate(self._samples):
            if self._has_room_for(sample):
                self._keep(index, _decode(sample))

    def __getitem__(self, index: int) -> DecodedPhoto:
        """The arrays may be the cache's own. Do not write to them."""
        if index in self._kept:
            return self._kept[index]
        sample = self._samples[index]
        photo = _decode(sample)
        if self._has_room_for(sample):
            self._keep(index, photo)
        return photo

    def __getstate__(self) -> dict[str, Any]:
        """A loader process that is spawned, and not forked, fills a cache of its own as it goes."""
        return vars(self) | {"_kept": {}, "_kept_bytes": 0}

    def _has_room_for(self, sample: Sample) -> bool:
        worker = get_worker_info()
        own_bytes = self._most_bytes / (worker.num_workers if worker else 1)
        return self._kept_bytes + 3 * math.prod(sample.shape_hw) <= own_bytes

    def _keep(self, index: int, photo: DecodedPhoto) -> None:
        self._kept[index] = photo
        self._kept_bytes += photo.image.nbytes


def _decode(sample: Sample) -> DecodedPhoto:
    return DecodedPhoto._make(getattr(sample, name) for name in DecodedPhoto._fields)
