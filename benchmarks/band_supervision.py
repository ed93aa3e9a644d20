"""Does supervision by size bands help the count, and do `mrf` bands beat `knn` bands?

    python benchmarks/band_supervision.py --root data/ShanghaiTech --out runs/bands

Trains each variant with each seed for the same number of steps, and scores its last weights on the test
split. All shards take one fixed sigma, so the final density target is the same everywhere and only the
sorting of heads into bands differs. Run it again to go on after a stop.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

SIGMA_PX = 4
# Name: (model, head sizes)
VARIANTS = {
    "none": ("mbttbf-scfb-ns", "knn"),
    "knn": ("mbttbf-scfb", "knn"),
    "mrf": ("mbttbf-scfb", "mrf"),
}
SCORES = ("mae", "rmse", "game3")


def command(name: str, *words: object) -> str:
    program = Path(sys.executable).with_name(name)
    return subprocess.run([program, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def scores_of(variant: str, seed: int, options: argparse.Namespace) -> dict[str, float]:
    model, scale = VARIANTS[variant]
    shards = options.out / f"shards-{scale}"
    run = options.out / f"{variant}-{options.steps}-steps-seed-{seed}"
    result = run / "scores.json"
    config = options.out / "recipe.toml"
    if not result.exists():
        source = ("--dataset", options.dataset, "--root", options.root)
        command("gtbuild", "scale-maps", *source, "--scale", scale, "--sigma", SIGMA_PX, "--out", shards)
        config.write_text("validations = 1\nlarge_crop_share = 0\n")
        settings = ("--model", model, "--seed", seed, "--steps", options.steps, "--config", config)
        command("cli", "train", "--data", shards, "--out", run, *settings)
        result.write_text(command("cli", "evaluate", run, "--data", shards, "--json"))
    return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="shanghaiA")
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    options = parser.parse_args()
    results = {(name, seed): scores_of(name, seed, options) for seed in options.seeds for name in VARIANTS}
    print(f"Mean, and each of the seeds {options.seeds}, after {options.steps} steps")
    for name in VARIANTS:
        cells = []
        for score in SCORES:
            values = [results[name, seed][score] for seed in options.seeds]
            cells.append(f"{score} {np.mean(values):.1f} ({', '.join(f'{value:.1f}' for value in values)})")
        print(f"{name:5}", *cells, sep="  ")


if __name__ == "__main__":
    main()
