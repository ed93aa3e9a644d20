"""Training batches: random crops of the shards' photos.

A step's batch depends on the recipe and the step's number alone. So a resumed run needs no random
state, and any number of workers or processes see the same data.

Decoding a photo costs as much as many crops, so each decoded photo gives several. They are made in
rounds of many steps. Each place in the batch has its own photos in a round, and shuffles their crops over
the round's steps. So a batch holds different photos, and each process decodes only those of its places.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import cv2
import numpy as np

from gtbuild.shards.samples import Sample
from gtbuild_models.data.crops import Crop, Crops, collate_crops, colour_jitter, cut_crop, random_window
from gtbuild_models.data.loading import prefetched
from gtbuild_models.data.photo_cache import DecodedPhoto, PhotoCache
from gtbuild_models.data.splits import Subset
from gtbuild_models.engine.processes import SINGLE_PROCESS, Processes
from gtbuild_models.single_view.recipe import SingleViewRecipe

CROPS_PER_PHOTO = 16
ROUND_PIXELS = 1 << 24
CACHE_BYTES = 3 << 28  # Decoded photos that stay in memory, over all workers: about 1 GB.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class PhotoSampler:
    """Draws photos, crowded ones more often, and keeps the first ones that fit in memory."""

    def __init__(
        self, samples: Subset[Sample], recipe: SingleViewRecipe, cache_bytes: int = CACHE_BYTES
    ) -> None:
        weights = np.array([sample.count + 1.0 for sample in samples]) ** recipe.crowd_power
        self.samples = samples
        self._cumulative_shares = np.cumsum(weights)[:-1] / weights.sum()
        self._start = np.random.default_rng(recipe.seed).random()
        self._cache = PhotoCache(samples, cache_bytes)

    def draw(self, number: int) -> DecodedPhoto:
        """The photo of a numbered draw."""
        # Golden-ratio steps give each photo its share of any stretch of draws, with no epochs.
        index = int(np.searchsorted(self._cumulative_shares, (self._start + number * _GOLDEN_RATIO) % 1))
        return self._cache[index]


@dataclass
class CropBatches:
    """This process's share of each batch. `large` takes a quarter as many crops, of twice the side."""

    photos: PhotoSampler
    recipe: SingleViewRecipe
    stride: int
    large: bool = False
    processes: Processes = SINGLE_PROCESS

    def __post_init__(self) -> None:
        recipe = self.recipe
        scale = 2 if self.large else 1
        world_size = self.processes.world_size  # Each process needs at least one crop, and all as many.
        self.batch_size = world_size * math.ceil(recipe.batch_size / scale**2 / world_size)
        self.side_px = scale * recipe.crop_px
        crops_per_round = min(ROUND_PIXELS // recipe.crop_px**2, len(self.photos.samples) * CROPS_PER_PHOTO)
        self.steps_per_round = max(crops_per_round // recipe.batch_size, 1)
        self.photos_per_place = math.ceil(self.steps_per_round * scale**2 / CROPS_PER_PHOTO)

    def from_step(self, first_step: int, workers: int = 0) -> Iterator[Crops]:
        """The batches of `first_step` and of all later steps."""
        first_round, skipped = divmod(first_step, self.steps_per_round)
        return islice(chain.from_iterable(prefetched(self.make_round, first_round, workers)), skipped, None)

    def make_round(self, number: int) -> list[Crops]:
        # Windows of one noise field stand in for fresh noise, which would cost more than the crop.
        random = np.random.default_rng([self.recipe.seed, number])
        noise = random.standard_normal((2 * self.side_px, 2 * self.side_px, 3), np.float32)
        noise = np.rint(self.recipe.noise_std * noise).astype(np.int8)
        places = range(number * self.batch_size, (number + 1) * self.batch_size)[self.processes.share]
        crops_by_place = [self._crops_of_place(place, noise) for place in places]
        return [collate_crops(crops) for crops in zip(*crops_by_place, strict=True)]

    def _crops_of_place(self, place: int, noise: np.ndarray) -> list[Crop]:
        """One crop for each step of a round. Places are numbered on through the rounds."""
        random = np.random.default_rng([self.recipe.seed, place, 1])
        settings = self.photos.samples.shards.settings
        crops = {}
        steps_by_photo = np.array_split(random.permutation(self.steps_per_round), self.photos_per_place)
        for draw, steps in enumerate(steps_by_photo, start=place * self.photos_per_place):
            photo = self.photos.draw(draw)
            noise_corners = random.integers(self.side_px, size=(len(steps), 2)).tolist()
            for step, (top, left) in zip(steps.tolist(), noise_corners, strict=True):
                window = random_window(photo.points_xy, photo.shape_hw, self.side_px, self.recipe, random)
                crop = crops[step] = cut_crop(photo, window, settings, self.stride)
                image = colour_jitter(crop.image, self.recipe.light_jitter, random)
                if self.recipe.grey_share and random.random() < self.recipe.grey_share:
                    image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
                own_noise = noise[top : top + self.side_px, left : left + self.side_px]
                cv2.add(image, own_noise, dst=crop.image, dtype=cv2.CV_8U)
        return [crops[step] for step in range(self.steps_per_round)]
