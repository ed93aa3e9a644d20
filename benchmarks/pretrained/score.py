"""Score the ready model, or another run, on what docs/pretrained.md reports.

    python benchmarks/pretrained/score.py DATA SHARDS [RUN]

SHARDS is the output of build_data.py, and DATA holds the folder Mall.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from build_data import HELD_OUT_NOBODY, sample_photo, scale_maps

import gtbuild
from gtbuild.shards.samples import Sample
from gtbuild_models.counter import Counter
from gtbuild_models.metrics import summarise
from gtbuild_models.single_view.evaluate import score_sample

FRAME_SHAPE = (480, 640, 3)
LEAST_HEAD_PX = 5
SMALL_HEADS_PERCENTILE = 10


def report_counts(counter: Counter, title: str, samples: Sequence[Sample]) -> None:
    scores = summarise([score_sample(counter, sample) for sample in samples])
    listed = ", ".join(f"{name} {scores[name]:.3g}" for name in ("mae", "rmse", "bias", "f1", "f1_head"))
    print(f"{title}, {len(samples)} photos: {listed}")


def report_nobody(counter: Counter) -> None:
    random = np.random.default_rng(1)
    pictures = {
        "black": np.zeros(FRAME_SHAPE, np.uint8),
        "white": np.full(FRAME_SHAPE, 255, np.uint8),
        "noise": random.integers(0, 256, FRAME_SHAPE, np.uint8),
        **{name: sample_photo(name) for name in HELD_OUT_NOBODY},
    }
    print(
        "Nobody:", ", ".join(f"{name} {counter.predict_rgb(rgb).count:.2f}" for name, rgb in pictures.items())
    )


def report_zooms(counter: Counter, title: str, samples: Sequence[Sample]) -> None:
    """How the count changes with a photo's size, while nine in ten of its heads stay large enough."""
    changes: dict[float, list[float]] = {0.5: [], 2.0: []}
    for sample in samples:
        count = counter.predict_rgb(sample.image).count
        for zoom, own_changes in changes.items():
            if min(zoom, 1) * np.percentile(sample.head_sizes, SMALL_HEADS_PERCENTILE) > LEAST_HEAD_PX:
                method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
                zoomed = cv2.resize(sample.image, None, fx=zoom, fy=zoom, interpolation=method)
                own_changes.append(abs(counter.predict_rgb(zoomed).count / count - 1))
    for zoom, own_changes in changes.items():
        within = sum(change <= 0.15 for change in own_changes)
        median = np.median(own_changes)
        print(f"{title} at {zoom} x: {within} of {len(own_changes)} within 15%, median change {median:.1%}")


def main(data: Path, shards: Path, run: str = "pretrained") -> None:
    counter = Counter.load(run)
    scale_maps("mall", data / "Mall", shards / "mall")
    sets = {
        "ShanghaiTech A, test": gtbuild.open_shards(shards / "a", "test"),
        "ShanghaiTech B, held out": gtbuild.open_shards(shards / "held-out-b", "train"),
        "Mall": gtbuild.open_shards(shards / "mall"),
    }
    report_nobody(counter)
    for title, samples in sets.items():
        report_counts(counter, title, samples)
    for title in list(sets)[:2]:
        report_zooms(counter, title, sets[title][::2])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
