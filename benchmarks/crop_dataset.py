"""Crops per second under a plain, shuffling DataLoader: `CropDataset` against the usual data set class.

    python benchmarks/crop_dataset.py --data SHARDS [--workers N]

The usual class is that of loader.py, with all its advantages. It also hands over uint8 pixels and one map,
where `CropDataset` normalises the picture and adds the heads and four bands. It decodes its photos when it is
made, which is timed apart, and so is a set too large for its cache. Each crop's map is checked against its
number of heads. The two take turns. With no workers the clock is this process's CPU time.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from loader import usual_crop, usual_read, write_loose_files
from torch.utils.data import DataLoader, Dataset

from gtbuild_models.data import CropDataset
from gtbuild_models.single_view.recipe import SingleViewRecipe

BATCH_SIZE = 16
STRIDE = 8


class UsualDataset(Dataset):
    def __init__(self, folder: Path, photos: int, crop_px: int) -> None:
        self.folder = folder
        self.photos = photos
        self.recipe = SingleViewRecipe(crop_px=crop_px)
        self.random = np.random.default_rng(0)

    def __len__(self) -> int:
        return self.photos

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        return usual_crop(*usual_read(self.folder, number), self.recipe, self.random, STRIDE)


def epoch_rate(dataset: Dataset, workers: int) -> float:
    clock = time.perf_counter if workers else time.process_time
    start = clock()
    for _batch in DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers):
        pass
    return len(dataset) / (clock() - start)


def worst_count_error(dataset: CropDataset) -> float:
    return max(abs(crop["density"].double().sum().item() - len(crop["points_xy"])) for crop in dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--crop", type=int, default=256)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    uncached = CropDataset(options.data, "train", options.crop, STRIDE, cache_gb=0)
    uncached[0]  # Loads the compiled code.
    start = time.process_time()
    dataset = CropDataset(options.data, "train", options.crop, STRIDE)
    set_up_s = time.process_time() - start
    with tempfile.TemporaryDirectory() as temporary:
        write_loose_files(dataset.samples, Path(temporary))
        usual_dataset = UsualDataset(Path(temporary), len(dataset), options.crop)
        epochs = [[epoch_rate(each, options.workers) for each in (usual_dataset, dataset)] for _ in range(5)]
    usual, ours = np.median(epochs, axis=0)
    rates = {"usual": usual, "CropDataset": ours, "  with no cache": epoch_rate(uncached, options.workers)}
    print(f"{len(dataset)} photos, crops of {options.crop} px, {options.workers} workers; crops per second")
    for name, rate in rates.items():
        print(f"{name:18}{rate:7.0f}{rate / usual:6.1f} x")
    print(f"Making the CropDataset took {set_up_s:.1f} s")
    print(f"A map's sum is off its number of heads by at most {worst_count_error(dataset):.1e}")


if __name__ == "__main__":
    main()
