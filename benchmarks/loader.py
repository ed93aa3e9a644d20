"""Crops per second on one core: the shard loader against the usual data set class.

    python benchmarks/loader.py --data SHARDS

The usual class decodes a photo, reads its full-size map from its own HDF5 file, crops both, and resizes
them. It gets every advantage: the photos at the shards' size, uncompressed float32 maps, one map instead of
four, no noise, and a warm file cache. It is timed as it is usually written, with one crop for each photo
read, and also with as many as the shard loader takes. The shard loader is also timed with no decoded
photo kept in memory, which is its speed on a data set far too large for that.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import h5py
import numpy as np
import torch

from gtbuild import density_map
from gtbuild.shards.reader import open_shards
from gtbuild_models.data.splits import Subset, choose_split
from gtbuild_models.single_view.batches import CACHE_BYTES, CROPS_PER_PHOTO, CropBatches, PhotoSampler
from gtbuild_models.single_view.recipe import SingleViewRecipe

STRIDE = 4


def write_loose_files(samples: Subset, folder: Path) -> None:
    for number, sample in enumerate(samples):
        (folder / f"{number}.jpg").write_bytes(sample.image_bytes)
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["density"] = density_map(sample.points_xy, sample.sigmas_px, sample.shape_hw)


def usual_read(folder: Path, number: int) -> tuple[np.ndarray, np.ndarray]:
    rgb = cv2.cvtColor(cv2.imread(str(folder / f"{number}.jpg")), cv2.COLOR_BGR2RGB)
    with h5py.File(folder / f"{number}.h5") as file:
        return rgb, file["density"][()]


def usual_crop(
    rgb: np.ndarray, density: np.ndarray, recipe: SingleViewRecipe, random: np.random.Generator, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    side = recipe.crop_px
    window = min(round(side * recipe.max_zoom ** random.uniform(-1, 1)), *density.shape)
    top, left = (random.integers(length - window + 1) for length in density.shape)
    area = np.s_[top : top + window, left : left + window]
    target = cv2.resize(density[area], (side // stride,) * 2, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb[area], (side, side)), target * (window * stride / side) ** 2


def usual_crops(folder: Path, photos: int, recipe: SingleViewRecipe, per_photo: int) -> Iterator[object]:
    random = np.random.default_rng(0)
    while True:
        for number in random.permutation(photos):
            rgb, density = usual_read(folder, number)
            for _ in range(per_photo):
                yield usual_crop(rgb, density, recipe, random, STRIDE)


def per_second(items: Iterator[object], count: int) -> float:
    """The median of five stretches of `count` items, after one to warm up."""
    rates = []
    for _ in range(6):
        start = time.perf_counter()
        rates.append(sum(1 for _ in islice(items, count)) / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def shard_rate(samples: Subset, recipe: SingleViewRecipe, kept_bytes: int) -> float:
    rounds = CropBatches(PhotoSampler(samples, recipe, kept_bytes), recipe, STRIDE)
    whole_rounds = math.ceil(len(samples) * CROPS_PER_PHOTO / (rounds.steps_per_round * recipe.batch_size))
    return recipe.batch_size * per_second(rounds.from_step(0), whole_rounds * rounds.steps_per_round)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--crop", type=int, nargs="+", default=[SingleViewRecipe.crop_px, 256])
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    samples = choose_split(open_shards(options.data), 0, None, official=True).train
    with tempfile.TemporaryDirectory() as temporary:
        write_loose_files(samples, Path(temporary))
        print(f"{len(samples)} photos; crops per second")
        for crop_px in options.crop:
            recipe = SingleViewRecipe(crop_px=crop_px, large_crop_share=0)
            ours, cold = (shard_rate(samples, recipe, kept) for kept in (CACHE_BYTES, 0))
            usual, shared = (
                per_second(usual_crops(Path(temporary), len(samples), recipe, each), each * len(samples))
                for each in (1, CROPS_PER_PHOTO)
            )
            print(
                f"{crop_px} px: usual {usual:.0f}, shards {ours:.0f} ({ours / usual:.1f} x), "
                f"shards with no photo kept {cold:.0f} ({cold / usual:.1f} x), "
                f"usual with {CROPS_PER_PHOTO} crops a photo {shared:.0f}"
            )


if __name__ == "__main__":
    main()
