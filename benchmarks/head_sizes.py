#!/usr/bin/env python
"""Measure the head-size estimator, and print Markdown tables.

    head_sizes.py DATA/head-boxes/check [versions] [small] [dense] [ablation] [drawn] [scaling]

versions  Error on shrunken, enlarged, grey and thinned-out copies of the boxed photos.
small     Error on the heads under 10 px alone.
dense     Error and bias in imitated dense crowds: tiny heads, packed heads, and giants in front of them.
ablation  Size error and box IoU with one part of the method left out.
drawn     IoU of the outlines with the true masks of drawn crowds.
scaling   Time and memory against the number of heads and of pixels, on one thread.
"""

import argparse
import os
import time
import tracemalloc
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OMP_NUM_THREADS", "1")

import boxed_photos
import cv2
import numpy as np
import score_head_boxes
from score_head_sizes import RULES, labelled_images

from gtbuild import estimate_head_boxes, estimate_head_sizes, segment_heads
from gtbuild.demo.crowd import draw_crowd, true_instance_map
from gtbuild.scale import energy, expectation, mrf, patches, superpixels, watershed

KINDS = ("heads", "faces")
MRFS = {name: partial(estimate_head_sizes, method=name) for name in ("mrf-plain", "mrf")}


def resized(factor, image, points, truth):
    how = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=how), points * factor, truth * factor


def thinned(image, points, truth):
    kept = np.random.default_rng(len(points)).permutation(len(points))[: max(len(points) // 4, 2)]
    return image, points[kept], truth[kept]


VERSIONS = {
    "as it is": lambda *photo: photo,
    "shrunk to 1/2": partial(resized, 1 / 2),
    "shrunk to 1/4": partial(resized, 1 / 4),
    "shrunk to 1/8": partial(resized, 1 / 8),
    "enlarged 4 x": partial(resized, 4),
    "grey": lambda image, *labels: (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), *labels),
    "a quarter of the heads": thinned,
}


def log_ratios(photos, methods, version, below_px=np.inf):
    """{method: [ln(estimate / truth) for each photo]}, of the heads smaller than `below_px`."""
    ratios = {name: [] for name in methods}
    for photo in photos:
        image, points, truth = VERSIONS[version](*photo)
        if (truth < below_px).any():
            for name, method in methods.items():
                ratios[name].append(np.log(method(image, points) / truth)[truth < below_px])
    return ratios


def error_and_bias(per_photo):
    """The measure of score_head_sizes.py, in which each method gets its own best constant factor."""
    centre = np.median([np.median(ratios) for ratios in per_photo])
    return np.mean([np.abs(ratios - centre).mean() for ratios in per_photo]), np.exp(centre)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def photos_by_kind(folder):
    photos = {kind: [] for kind in KINDS}
    for kind, *photo in labelled_images(folder):
        photos[kind].append(photo)
    return photos


def against_rules(folder, versions=tuple(VERSIONS), below_px=np.inf):
    photos = photos_by_kind(folder)
    methods = ("Constant", "Best neighbour rule", "`mrf-plain`", "`mrf`")
    print_header("Boxes", "Version", "Count", *methods, "`mrf` / best rule", "`mrf` bias")
    for kind in KINDS:
        for version in versions:
            ratios = log_ratios(photos[kind], RULES | MRFS, version, below_px)
            scores = {name: error_and_bias(per_photo) for name, per_photo in ratios.items()}
            rules = scores["constant"][0], min(scores[name][0] for name in RULES if name != "constant")
            error, bias = scores["mrf"]
            errors = (f"{value:.3f}" for value in (*rules, scores["mrf-plain"][0], error))
            count = sum(map(len, ratios["mrf"]))
            print_row(kind, version, count, *errors, f"{error / min(rules):.2f}", f"{bias:.2f}")


def dense_crowds(photos):
    """Yield (row of the table, photo, which of its heads count). Only boxes around whole heads are used."""
    rng = np.random.default_rng(0)
    donors = boxed_photos.donor_heads(photos)
    for photo in photos:
        if photo.kind == "heads":
            far = boxed_photos.shrunk_to(photo, 3)
            yield "heads under 4 px", far, far.head_sizes < 4
            crowd = boxed_photos.packed(boxed_photos.shrunk_to(photo, 12), rng)
            yield "packed heads of about 12 px", crowd, slice(None)
            yield "giants in front of those", *boxed_photos.with_giants(crowd, donors, rng)


def dense(folder):
    """Unlike in the other tables, no constant factor is fitted: a bias counts as error."""
    rng = np.random.default_rng(0)
    ratios = defaultdict(list)
    for row, photo, counted in dense_crowds(boxed_photos.read_photos(folder)):
        points = photo.centres_xy + rng.normal(0, 0.1, photo.sides_xy.shape) * photo.sides_xy
        ratios[row].extend(np.log(estimate_head_sizes(photo.image, points) / photo.head_sizes)[counted])
    print_header("Heads", "Count", "`mrf` error", "`mrf` bias")
    for row, values in ratios.items():
        print_row(row, len(values), f"{np.abs(values).mean():.3f}", f"{np.exp(np.median(values)):.2f}")


def no_field(points_xy, log_sizes, variances, neighbours):
    return log_sizes, np.full(len(log_sizes), np.inf)


def no_rivals(centres_xy, sizes_px, rivals_xy, rival_sizes_px, *geometry):
    return watershed.ownership(centres_xy, sizes_px, rivals_xy[:, :0], rival_sizes_px[:, :0], *geometry)


def square_grid(colours, grid):
    return superpixels.slic(colours, replace(grid, slic_passes=0))


def expected_boxes(segments):
    """The boxes of the ellipses that the segmentation starts from."""
    half_sides_xy = segments.sizes_px[:, None] * patches.STRETCH_XY / 2
    return np.hstack([segments.centres_xy - half_sides_xy, segments.centres_xy + half_sides_xy])


ABLATIONS = {
    "nothing": nullcontext(),
    "superpixels (a square grid instead)": patch.object(energy, "slic", square_grid),
    "watershed (no walls between heads)": patch.object(mrf, "ownership", no_rivals),
    "border costs (each node's cheapest label)": patch.object(energy, "POTTS_WEIGHT", 0),
    "all segmentation (the expected ellipse)": patch.object(mrf, "segment_boxes", expected_boxes),
    "smoothing (no perspective field)": patch.object(expectation, "perspective_field", no_field),
}


def ablation(folder):
    photos = photos_by_kind(folder)
    print_header("Left out", "Method", "Size error, heads", "Size error, faces", "Box IoU, heads")
    for method in reversed(MRFS):
        for left_out, change in ABLATIONS.items():
            with change:
                ratios = [log_ratios(photos[kind], {method: MRFS[method]}, "as it is") for kind in KINDS]
                box_iou = score_head_boxes.score(folder, partial(estimate_head_boxes, method=method))
            scores = [error_and_bias(of_kind[method])[0] for of_kind in ratios] + [box_iou]
            print_row(left_out, f"`{method}`", *(f"{score:.3f}" for score in scores))


def mask_ious(seed, method):
    """Return each drawn head's IoU with its true mask, and its size. Clicks miss by 10% of the size."""
    image, points, sizes = draw_crowd(seed)
    truth = true_instance_map(points, sizes, image.shape[:2])
    clicks = points + np.random.default_rng(seed).normal(0, 0.1, points.shape) * sizes[:, None]
    found = segment_heads(image, clicks, method)

    def areas(labels):
        return np.bincount(labels[labels >= 0], minlength=len(points))

    shared = areas(truth[truth == found])
    return shared / (areas(truth) + areas(found) - shared), sizes


def drawn(folder):
    print_header("Method", "Heads", "Mean IoU", "Heads under 10 px", "Heads from 10 px")
    for method in reversed(MRFS):
        ious, sizes = np.hstack([mask_ious(seed, method) for seed in range(1, 13)])
        means = (ious.mean(), ious[sizes < 10].mean(), ious[sizes >= 10].mean())
        print_row(f"`{method}`", len(ious), *(f"{mean:.3f}" for mean in means))


def scaling(folder):
    """The memory is the peak of the arrays that the estimator allocates; the photo is not counted."""
    print_header("Photo", "Heads", "Seconds", "Microseconds per head", "Peak MB")
    tile, points, _ = photos_by_kind(folder)["faces"][0]
    estimate_head_sizes(tile, points)
    small = (2108, 3162)
    large = (6666, 9999)
    for shape_hw, heads in ((small, 2000), (small, 20_000), (small, 200_000), (large, 2000), (large, 20_000)):
        repeated = np.pad(tile, [(0, shape_hw[0]), (0, shape_hw[1]), (0, 0)], "wrap")
        image = repeated[: shape_hw[0], : shape_hw[1]].copy()
        points = np.random.default_rng(0).random((heads, 2)) * shape_hw[::-1]
        start = time.perf_counter()
        estimate_head_sizes(image, points)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        estimate_head_sizes(image, points)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        size = f"{shape_hw[1]} x {shape_hw[0]}"
        print_row(size, f"{heads:,}", f"{seconds:.2f}", f"{seconds / heads * 1e6:.0f}", f"{peak_mb:.0f}")


TABLES = {
    "versions": against_rules,
    "small": partial(against_rules, versions=("as it is", "shrunk to 1/2", "shrunk to 1/4"), below_px=10),
    "dense": dense,
    "ablation": ablation,
    "drawn": drawn,
    "scaling": scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="photos and their boxes.csv")
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    args = parser.parse_args()
    unknown = set(args.tables) - set(TABLES)
    if unknown:
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    cv2.setNumThreads(1)
    for table in args.tables:
        TABLES[table](args.folder)


if __name__ == "__main__":
    main()
