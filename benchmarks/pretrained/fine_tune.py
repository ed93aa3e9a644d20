"""Is fine-tuning worth it on ten photos? Five folds, each with up to five minutes of one core for each run.

    python benchmarks/pretrained/fine_tune.py BEACH OUT

BEACH holds the photos and their table. The same command again goes on where it stopped.
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from build_data import scale_maps

import gtbuild
from gtbuild_models.counter import Counter

FOLDS = 5
MINUTES = 5
STARTS = {"fine-tuned": ["--init", "pretrained"], "from ImageNet": ["--model", "sizenet-small"]}


def train(shards: Path, run: Path, options: list[str]) -> Counter:
    command = [str(Path(sys.executable).with_name("cli")), "train", "--data", str(shards), "--out", str(run)]
    limits = ["--max-minutes", str(MINUTES), "--device", "cpu"]
    subprocess.run([*command, *limits, *options], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return Counter.load(run)


def main(beach: Path, out: Path) -> None:
    scale_maps("custom", beach, out / "all", "--test-share", "0")
    samples = list(gtbuild.open_shards(out / "all"))
    errors = defaultdict(list)
    for fold in range(FOLDS):
        held_out = samples[fold::FOLDS]
        shards = out / f"fold-{fold}"
        scale_maps("custom", beach, shards, "--test-share", "0", *(f"--exclude={s.name}" for s in held_out))
        mean_count = np.mean([sample.count for sample in gtbuild.open_shards(shards)])
        errors["guessing the mean"] += [mean_count - sample.count for sample in held_out]
        counters = {"pretrained": Counter.load("pretrained")}
        for name, options in STARTS.items():
            counters[name] = train(shards, out / f"fold-{fold} {name}", options)
        for name, counter in counters.items():
            errors[name] += [counter.predict_rgb(sample.image).count - sample.count for sample in held_out]
    for name, own_errors in errors.items():
        print(f"{name}: MAE {np.abs(own_errors).mean():.1f} over {len(own_errors)} photos")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
