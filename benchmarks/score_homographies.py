#!/usr/bin/env python
"""Score the homographies in a folder of shards, beside per-frame least squares.

    score_homographies.py SHARDS [--truth CLEAN_SHARDS]

The matrix stored for a frame and an ordered pair of views carries the heads of the frame ten later
from one view to the other. A pair's error is the mean distance to where those heads are labelled,
as a percentage of the image width. Pairs with fewer than four common heads are left out, since the
baseline (the published recipe) cannot fit them. To measure robustness, build SHARDS from labels
with some person ids swapped, and name shards of the clean labels with --truth.
"""

import argparse
from itertools import permutations

import cv2
import numpy as np

GAP = 10


def heads_by_person(frames):
    """Per frame and view, {person: (x, y) in [-1, 1]}."""
    return [
        [dict(zip(v.person_ids, 2 * v.points_xy / v.shape_hw[::-1] - 1)) for v in frame.views]
        for frame in frames
    ]


def common(views, i, j):
    pairs = [(point, views[j][person]) for person, point in views[i].items() if person in views[j]]
    return np.array(pairs, float).reshape(-1, 2, 2).transpose(1, 0, 2).copy()


def score(frames, truth):
    """Return {"least squares" | "gtbuild": (median error, 95th percentile)}."""
    given = heads_by_person(frames)
    clean = heads_by_person(truth)
    errors = {"least squares": [], "gtbuild": []}
    for index in range(0, len(given) - GAP, 5):
        frame = frames[index]
        for i, j in permutations(range(len(frame.views)), 2):
            now = common(given[index], i, j)
            later = common(clean[index + GAP], i, j)
            if now.shape[1] < 4 or later.shape[1] == 0:
                continue
            height, width = frame.views[j].shape_hw
            for name, matrix in zip(errors, (cv2.findHomography(*now)[0], frame.homographies[i, j])):
                moved = np.full(2, 10.0) if matrix is None else cv2.perspectiveTransform(later[:1], matrix)[0]
                errors[name].append(
                    50 * np.linalg.norm((moved - later[1]) * (1, height / width), axis=1).mean()
                )
    return {name: tuple(np.percentile(values, [50, 95])) for name, values in errors.items()}


if __name__ == "__main__":
    import gtbuild

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards")
    parser.add_argument("--truth")
    args = parser.parse_args()
    result = score(gtbuild.open_shards(args.shards), gtbuild.open_shards(args.truth or args.shards))
    for name, (median, worst) in result.items():
        print(f"{name:14} median {median:.2f}%  95th percentile {worst:.2f}%")
