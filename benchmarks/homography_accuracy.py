"""Score the rig fit against per-frame least squares, and the stored arrays against the scene counts.

python benchmarks/homography_accuracy.py WILDTRACK CITYSTREET
"""

import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from gtbuild import open_shards
from gtbuild.density import cell_coverage
from gtbuild.multiview.geometry import warp

score = runpy.run_path(str(Path(__file__).with_name("score_homographies.py")))["score"]
SWAPPED_SHARE = 0.05


def build(dataset, root, out):
    command = ["homographies", "--dataset", dataset, "--root", root, "--out", out, "--labels-only"]
    subprocess.run([Path(sys.executable).with_name("gtbuild"), *command], check=True, capture_output=True)
    return open_shards(out)


def ratios(frames, truth):
    result = score(frames, truth)
    return np.divide(result["gtbuild"], result["least squares"])


def swap_ids(root, copy):
    """In every view, each person trades boxes with a random other one, with a chance of 5%."""
    random = np.random.default_rng(0)
    (copy / "annotations_positions").mkdir(parents=True)
    for path in sorted(root.glob("annotations_positions/*.json")):
        people = [person["views"] for person in json.loads(path.read_text())]
        for view in range(len(people[0])):
            for a in np.flatnonzero(random.uniform(size=len(people)) < SWAPPED_SHARE):
                b = random.integers(len(people))
                people[a][view], people[b][view] = people[b][view], people[a][view]
        entries = [{"personID": number, "views": views} for number, views in enumerate(people)]
        (copy / "annotations_positions" / path.name).write_text(json.dumps(entries))
    return copy


def wildtrack_ratios(root, scratch):
    """With the labels as they are, and with swapped ids."""
    clean = build("wildtrack", root, scratch / "clean")
    swapped = build("wildtrack", swap_ids(root, scratch / "labels"), scratch / "swapped")
    return ratios(clean, clean), ratios(swapped, clean)


def fusion_error(frames):
    """The MAE of the paper's equations 4 and 5, given true densities, true overlaps and equal confidence."""
    errors = []
    for frame in frames:
        regions = [cell_coverage(view.roi, frames.settings["stride"]) > 0 for view in frame.views]
        total = 0
        for i, view in enumerate(frame.views):
            others = sum(warp(region, frame.homographies[i, j]) for j, region in enumerate(regions) if j != i)
            total += (view.density / (1 + others)).sum()
        errors.append(abs(total - frame.count))
    return np.mean(errors)


def report(name, median, percentile_95):
    print(f"{name:24} median {median:.2f} x least squares, 95th percentile {percentile_95:.2f} x")


if __name__ == "__main__":
    wildtrack_root, city_root = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        clean, swapped = wildtrack_ratios(wildtrack_root, Path(folder))
        report("Wildtrack", *clean)
        report("Wildtrack, swapped ids", *swapped)
        city = build("cityStreet", city_root, Path(folder) / "city")
        report("CityStreet", *ratios(city, city))
        print(f"CityStreet scene counts from the stored arrays: MAE {fusion_error(city):.2f}")
