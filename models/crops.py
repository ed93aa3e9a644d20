"""Training batches: random crops of the shards' photos, with their four band maps.

A step's batch depends on the recipe and the step's number alone. So a resumed run needs no random
state, and any number of workers or processes see the same data.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from gtbuild.density import BANDS, assign_bands, band_maps
from gtbuild.shards.samples import Sample
from gtbuild_models.density_network import PAD_RGB
from gtbuild_models.loading import prepared
from gtbuild_models.recipe import Recipe

# Decoding a photo costs as much as many crops, so each decoded photo gives several. They are
# shuffled with those of the other photos of a round, which keeps the batches varied.
CROPS_PER_PHOTO = 16
ROUND_PIXELS = 1 << 24
KEPT_PIXELS = 1 << 28  # Decoded photos that stay in memory, over all workers: about 1 GB.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Batch(NamedTuple):
    images: Tensor  # (B, H, W, 3) uint8 RGB
    bands: Tensor  # (B, 4, H / stride, W / stride) heads per cell


class CropRounds:
    """Item r holds the crops of `steps_per_round` steps in a row."""

    def __init__(
        self,
        samples: Sequence[Sample],
        shard_settings: Mapping[str, Any],
        recipe: Recipe,
        stride: int,
        kept_pixels: int = KEPT_PIXELS,
    ) -> None:
        self.samples, self.shard_settings, self.recipe, self.stride = samples, shard_settings, recipe, stride
        crops = min(ROUND_PIXELS // recipe.crop_px**2, len(samples) * CROPS_PER_PHOTO)
        self.steps_per_round = max(crops // recipe.batch_size, 1)
        weights = np.array([sample.count + 1.0 for sample in samples]) ** recipe.crowd_power
        self._shares = np.cumsum(weights)[:-1] / weights.sum()
        self._kept: dict[int, tuple[Sample, np.ndarray]] = {}
        self._room_pixels = kept_pixels

    def __getitem__(self, number: int) -> Batch:
        random = np.random.default_rng([self.recipe.seed, number])
        batch_size, side = self.recipe.batch_shape(number * self.steps_per_round)
        crops = self.steps_per_round * batch_size
        images = np.empty((crops, side, side, 3), np.uint8)
        bands = np.empty((crops, BANDS, side // self.stride, side // self.stride), np.float32)
        # Windows of one noise field stand in for fresh noise, which would cost more than the crop.
        noise = np.rint(self.recipe.noise_std * random.standard_normal((2 * side, 2 * side, 3), np.float32))
        noise = noise.astype(np.int8)
        photos = math.ceil(self.steps_per_round * self.recipe.batch_size / CROPS_PER_PHOTO)
        for turn, slots in enumerate(np.array_split(random.permutation(crops), photos), number * photos):
            sample, rgb = self._decoded(self._index_of_turn(turn))
            for slot, (top, left) in zip(slots, random.integers(side, size=(len(slots), 2)), strict=True):
                crop, bands[slot] = self._crop(sample, rgb, side, random)
                cv2.add(crop, noise[top : top + side, left : left + side], images[slot], dtype=cv2.CV_8U)
        return Batch(torch.from_numpy(images), torch.from_numpy(bands))

    def _index_of_turn(self, turn: int) -> int:
        """Golden-ratio steps give each photo its share of any stretch of turns, with no epochs."""
        position = (np.random.default_rng(self.recipe.seed).random() + turn * _GOLDEN_RATIO) % 1
        return int(np.searchsorted(self._shares, position))

    def _decoded(self, index: int) -> tuple[Sample, np.ndarray]:
        """The first photos that fit are kept for good. Evicting would gain nothing, as turns go round."""
        if index in self._kept:
            return self._kept[index]
        sample, worker = self.samples[index], get_worker_info()
        rgb, pixels = sample.image, math.prod(sample.shape_hw) * (worker.num_workers if worker else 1)
        if pixels <= self._room_pixels:
            self._kept[index], self._room_pixels = (sample, rgb), self._room_pixels - pixels
        return sample, rgb

    def _crop(
        self, sample: Sample, rgb: np.ndarray, side: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        window = round(side * self.recipe.max_zoom ** random.uniform(-1, 1))
        left, top = crop_corner(
            sample.points_xy, sample.shape_hw, window, self.recipe.head_crop_share, random
        )
        crop = rgb[top : top + window, left : left + window]
        if crop.shape[:2] != (window, window):
            below, right = window - crop.shape[0], window - crop.shape[1]
            crop = cv2.copyMakeBorder(crop, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_RGB)
        crop = cv2.resize(crop, (side, side))
        x, y = sample.points_xy.T
        heads = np.flatnonzero((y >= top) & (y < top + window) & (x >= left) & (x < left + window))
        zoom = side / window
        points_xy = (sample.points_xy[heads] - (left, top)) * zoom
        if random.random() < 0.5:
            crop, points_xy[:, 0] = cv2.flip(crop, 1), side - points_xy[:, 0]
        return crop, self._band_maps(sample, heads, points_xy, zoom, side)

    def _band_maps(
        self, sample: Sample, heads: np.ndarray, points_xy: np.ndarray, zoom: float, side: int
    ) -> np.ndarray:
        """What the shards would hold for the crop as a photo of its own: each head adds exactly 1."""
        edges_px = self.shard_settings["band_edges"]
        band = (
            assign_bands(sample.head_sizes[heads] * zoom, edges_px) if edges_px else sample.band_index[heads]
        )
        sigmas_px = self.shard_settings["sigma_px"] or sample.sigmas_px[heads] * zoom
        return band_maps(points_xy, sigmas_px, band, (side, side), self.stride)


def crop_corner(
    points_xy: np.ndarray,
    shape_hw: tuple[int, int],
    window: int,
    head_share: float,
    random: np.random.Generator,
) -> tuple[int, int]:
    """Left and top of a random square in a photo, which for a share of the draws holds a head."""
    height, width = shape_hw
    if len(points_xy) and random.random() < head_share:
        x, y = points_xy[random.integers(len(points_xy))].tolist()
        x, y = x - window * random.random(), y - window * random.random()
    else:  # Overshooting and clamping covers the borders as often as the middle.
        x, y = width * random.random() - window / 2, height * random.random() - window / 2
    return int(max(min(x, width - window), 0)), int(max(min(y, height - window), 0))


def batches(rounds: CropRounds, first_step: int, workers: int, pin: bool) -> Iterator[Batch]:
    """The batches of `first_step` and all later steps."""
    first_round, skipped = divmod(first_step, steps := rounds.steps_per_round)
    in_steps = (
        map(Batch, crops.images.chunk(steps), crops.bands.chunk(steps))
        for crops in prepared(rounds.__getitem__, first_round, workers, pin)
    )
    return islice(chain.from_iterable(in_steps), skipped, None)
