"""Training speed on a GPU: the trainer against a plain fp32 loop, and how busy the loader keeps it.

    python benchmarks/gpu.py

Needs no data and no download: it makes up photos and labels, and starts from random weights. "Busy" is the
speed with the loader over the speed on one batch that already lies on the device. Exits non-zero if the
trainer is under twice as fast as the plain loop, or under 90% busy.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.io import savemat

from gtbuild.shards.reader import open_shards
from gtbuild_cli.ground_truth import main as gtbuild
from gtbuild_models.data.splits import PhotoSplit, choose_split
from gtbuild_models.engine.device import Device, pick_device
from gtbuild_models.loop import Trainer
from gtbuild_models.networks import create_network
from gtbuild_models.single_view.recipe import SingleViewRecipe
from gtbuild_models.single_view.train import CountingTask

PHOTOS = 32
SIZE_WH = (1024, 768)
HEADS = 500


def made_up_split(folder: Path) -> PhotoSplit:
    random = np.random.default_rng(0)
    root = folder / "data"
    (root / "Train").mkdir(parents=True)
    for number in range(1, PHOTOS + 1):
        stem = root / "Train" / f"img_{number:04}"
        cv2.imwrite(f"{stem}.jpg", cv2.resize(random.integers(0, 256, (96, 128, 3), np.uint8), SIZE_WH))
        savemat(f"{stem}_ann.mat", {"annPoints": random.uniform(0, SIZE_WH, (HEADS, 2))})
    options = ["--dataset", "qnrf", "--scale", "knn", "--root", str(root), "--out", str(folder / "shards")]
    gtbuild(["scale-maps", *options], standalone_mode=False)
    return choose_split(open_shards(folder / "shards"), 0, None, official=True)


def new_task(split: PhotoSplit, recipe: SingleViewRecipe, device: Device, workers: int) -> CountingTask:
    network = create_network("mbttbf-scfb")
    network.backbone.freeze(recipe.frozen_blocks)
    return CountingTask(network, split, recipe, device, workers)


def plain_step(task: CountingTask) -> Callable[[], None]:
    """The same network, losses and crops, with PyTorch's defaults for all else."""
    task.network.to(task.device.where)
    adam = torch.optim.Adam(task.network.parameters(), task.recipe.backbone_lr)
    batches = task.batches(0)

    def step() -> None:
        batch = next(batches)
        images = batch.images
        channels_first = images.to(task.device.where).permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
        loss = task.step(batch._replace(images=channels_first)).losses["loss"]
        adam.zero_grad()
        loss.backward()
        adam.step()
        loss.item()

    return step


def steps_per_second(step: Callable[[], object], steps: int, device: Device) -> float:
    """Timed over `steps`, after as many to warm up and to use up what the loader made ahead."""
    ends_s = []
    for _ in range(2):
        for _ in range(steps):
            step()
        if device.is_cuda:
            torch.cuda.synchronize(device.where)
        ends_s.append(time.perf_counter())
    return steps / (ends_s[1] - ends_s[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--crop", type=int, default=256)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--workers", type=int, help="Default: as `cli train`")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no GPU here. --device cpu --batch 8 --crop 128 --steps 10 tries the script.")
    device = pick_device(options.device)
    fp32 = pick_device(options.device, fp32=True)
    workers = device.default_workers() if options.workers is None else options.workers
    torch.backends.cudnn.benchmark = True
    recipe = SingleViewRecipe(batch_size=options.batch, crop_px=options.crop, large_crop_share=0, steps=10**6)
    with tempfile.TemporaryDirectory() as temporary:
        split = made_up_split(Path(temporary))
        task = new_task(split, recipe, device, workers)
        trainer = Trainer(task, recipe, device, Path(temporary), {})
        batches = task.batches(0)
        resident = device.put(next(batches))
        steps = (
            lambda: trainer.train_step(next(batches)),
            lambda: trainer.train_step(resident),
            plain_step(new_task(split, recipe, fp32, workers)),
        )
        ours, ceiling, plain = (
            options.batch * steps_per_second(each, options.steps, device) for each in steps
        )
    print(f"{torch.cuda.get_device_name(device.where) if device.is_cuda else 'CPU'}, {device}")
    print(f"Crops per second: trainer {ours:.1f}, plain fp32 {plain:.1f} ({ours / plain:.2f} x)")
    print(f"Busy: {ours / ceiling:.0%} of {ceiling:.1f}")
    sys.exit(ours < 2 * plain or ours < 0.9 * ceiling)


if __name__ == "__main__":
    main()
