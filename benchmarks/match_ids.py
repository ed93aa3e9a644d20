"""Score `--match-ids` on real tracks whose ids are scrambled for each camera.

    python benchmarks/match_ids.py WILDTRACK PETS2009-S1L1

Each set is built twice, as a table: with its true ids, and with scrambled ids and `--match-ids`. In the
"tracker" rows, a track also restarts under a new id with a chance of 5% in each frame, and two tracks of a
camera trade ids with a chance of 10% in each frame. The "noisy" rows add a detector's faults to that: 8% of
the heads are missed, and the others are off by 1.5 px, in pictures 640 px wide. The true ids that they are
compared with get the same faults.

A homography's error is the median distance between where it puts a head and where the other camera sees
that person, over all frames. The table gives the sum of those errors over the sum that the true ids give,
and the worst ratio of any ordered pair of cameras. The count error is the sum of the frames' absolute errors
over the sum of their true counts.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np

from gtbuild import open_shards
from gtbuild.multiview.geometry import Status, normalise, pixels_per_unit
from gtbuild.multiview.refine import errors_px

RESTART_CHANCE = 0.05
TRADE_CHANCE = 0.1
MISS_CHANCE = 0.08
JITTER_PX = 1.5
FRAME, VIEW, PERSON = range(3)  # The first columns of a table of heads. Then come x and y.


def build(out, *options):
    command = [Path(sys.executable).with_name("gtbuild"), "homographies", "--out", out, "--workers", "1"]
    subprocess.run(
        [*command, "--labels-only", "--unlabelled", "empty", *options], check=True, capture_output=True
    )
    return list(open_shards(out))


def table_of(frames):
    rows = [
        (number, camera, person, *point_xy)
        for number, frame in enumerate(frames)
        for camera, view in enumerate(frame.views)
        for person, point_xy in zip(view.person_ids, view.points_xy, strict=True)
    ]
    return np.array(rows, float)


def build_table(table, like, folder, *options):
    """Build a table of heads with the picture size and the splits of the frames `like`."""
    folder.mkdir()
    lines = [f"{f:.0f},{v:.0f},{p:.0f},{x:.2f},{y:.2f},{like[int(f)].split}\n" for f, v, p, x, y in table]
    (folder / "heads.csv").write_text("frame,view,person,x,y,split\n" + "".join(lines))
    height, width = like[0].views[0].shape_hw
    return build(
        folder / "shards",
        "--dataset",
        "custom",
        "--root",
        folder,
        "--photo-size",
        f"{width},{height}",
        *options,
    )


def scrambled(table, random, as_tracker):
    table = table.copy()
    people = int(table[:, PERSON].max()) + 1
    for view in np.unique(table[:, VIEW]):
        id_of = random.permutation(people)
        for frame in np.unique(table[:, FRAME]):
            rows = (table[:, VIEW] == view) & (table[:, FRAME] == frame)
            present = table[rows, PERSON].astype(int)
            if as_tracker:
                restarted = present[random.random(len(present)) < RESTART_CHANCE]
                id_of[restarted] = id_of.max() + 1 + np.arange(len(restarted))
                if len(present) > 1 and random.random() < TRADE_CHANCE:
                    pair = random.choice(present, 2, replace=False)
                    id_of[pair] = id_of[pair[::-1]]
            table[rows, PERSON] = id_of[present]
    return table


def as_detected(table, random):
    table = table[random.random(len(table)) >= MISS_CHANCE]
    table[:, -2:] += random.normal(0, JITTER_PX, (len(table), 2))
    return table


def homography_error_px(frames, truth, i, j):
    errors = []
    for frame, true_frame in zip(frames, truth, strict=True):
        view_i = true_frame.views[i]
        view_j = true_frame.views[j]
        _, heads_i, heads_j = np.intersect1d(view_i.person_ids, view_j.person_ids, return_indices=True)
        source = normalise(view_i.points_xy[heads_i], view_i.shape_hw)
        target = normalise(view_j.points_xy[heads_j], view_j.shape_hw)
        errors.append(errors_px(frame.homographies[i, j], source, target, pixels_per_unit(view_j.shape_hw)))
    return np.median(np.concatenate(errors))


def report(name, frames, truth, seconds):
    pairs = list(permutations(range(len(truth[0].views)), 2))
    overlapping = [pair for pair in pairs if truth[0].status[pair] == Status.FITTED]
    apart = [pair for pair in pairs if pair not in overlapping]
    kept_apart = sum(frames[0].status[pair] != Status.FITTED for pair in apart)
    errors = np.array([homography_error_px(frames, truth, *pair) for pair in overlapping])
    true_errors = np.array([homography_error_px(truth, truth, *pair) for pair in overlapping])
    counts = np.array([frame.count for frame in frames])
    true_counts = np.array([frame.count for frame in truth])
    print(
        f"{name:22} homography error {errors.sum() / true_errors.sum():.2f} x "
        f"(worst pair {(errors / true_errors).max():.2f} x), "
        f"count error {np.abs(counts - true_counts).sum() / true_counts.sum():.1%}, "
        f"{kept_apart} of {len(apart)} pairs kept apart, {seconds:.1f} CPU seconds"
    )


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def score(name, options, scratch, seed):
    given = build(scratch / name, *options)
    clean = table_of(given)
    noisy = as_detected(clean, np.random.default_rng(seed))
    for kind, table in (("scrambled", clean), ("tracker", clean), ("noisy", noisy)):
        truth = build_table(table, given, scratch / f"{name} {kind} true")
        wrong_ids = scrambled(table, np.random.default_rng(seed), as_tracker=kind != "scrambled")
        start = cpu_seconds()
        frames = build_table(wrong_ids, given, scratch / f"{name} {kind}", "--match-ids")
        report(f"{name}, {kind}", frames, truth, cpu_seconds() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wildtrack")
    parser.add_argument("pets")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pets = ("--dataset", "custom", "--root", args.pets, "--roi", f"{args.pets}/roi")
        score("PETS2009", pets, Path(folder), args.seed)
        score("Wildtrack", ("--dataset", "wildtrack", "--root", args.wildtrack), Path(folder), args.seed)
