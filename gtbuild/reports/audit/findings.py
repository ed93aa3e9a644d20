"""A survey as the audit's JSON."""

from collections import Counter
from math import ceil

import numpy as np

from gtbuild.jobs.job import Job
from gtbuild.manifest import SCALE_MAPS
from gtbuild.multiview.rig import POOR_FIT
from gtbuild.reports.audit.survey import SIZE_EDGES_PX, Survey
from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.schema import Counted, Json, tally_of

_MOST_COUNT_BINS = 30


def findings(job: Job, survey: Survey) -> Json:
    samples = survey.samples
    counts = np.array([facts.get("labelled_count", facts["count"]) for facts in samples.values()], int)
    scene_remarks = [remark for facts in survey.scenes.values() for remark in facts["remarks"]]
    found = {
        "dataset": job.manifest.name,
        "samples": len(samples),
        "splits": dict(Counter(facts["split"] for facts in samples.values())),
        "heads": int(counts.sum()),
        "counts": _count_distribution(counts),
        "remarks": job.remarks + scene_remarks,
        "skipped": job.skipped.by_reason,
        "unreadable": dict(sorted(survey.errors.items())),
    }
    if job.builder.kind == SCALE_MAPS:
        return found | {"head_sizes": _size_distribution(survey.size_counts)} | _faults_of_photos(samples)
    _height, width = job.builder.settings["shape_hw"]
    return found | _faults_of_scenes(survey.scenes, width)


def _count_distribution(counts: np.ndarray) -> Json:
    if not len(counts):
        return {"edges": [], "histogram": []}
    least = int(counts.min())
    most = int(counts.max())
    bin_width = ceil((most - least + 1) / _MOST_COUNT_BINS)
    histogram, edges = np.histogram(counts, np.arange(least, most + bin_width + 1, bin_width))
    return {
        "least": least,
        "median": float(np.median(counts)),
        "most": most,
        "edges": edges.tolist(),
        "histogram": histogram.tolist(),
    }


def _size_distribution(size_counts: np.ndarray) -> Json:
    """Without the empty bins at both ends."""
    used = np.flatnonzero(size_counts)
    start, stop = (used[0], used[-1] + 1) if len(used) else (0, 0)
    return {
        "edges": SIZE_EDGES_PX[start : stop + 1].round(1).tolist(),
        "histogram": size_counts[start:stop].tolist(),
    }


def _faults_of_photos(samples: dict[str, Json]) -> Json:
    photos = [{"name": name, "split": facts["split"]} for name, facts in samples.items()]
    groups = find_copies([PhotoIdentity.of(facts) for facts in samples.values()])
    copies = [[photos[index] for index in group] for group in groups]
    return {
        "outside_points": {
            "moved": _per_image(samples, Counted.MOVED)["total"],
            "dropped": _per_image(samples, Counted.DROPPED)["total"],
            **_per_image(samples, Counted.MOVED, Counted.DROPPED),
        },
        "duplicate_points": _per_image(samples, Counted.DUPLICATES),
        "copies_across_splits": [group for group in copies if len({photo["split"] for photo in group}) > 1],
        "copies_within_a_split": [group for group in copies if len({photo["split"] for photo in group}) == 1],
    }


def _per_image(samples: dict[str, Json], *kinds: Counted) -> Json:
    """The total of some tallies, and the photos that add to it, worst first."""
    amounts = Counter({name: sum(tally_of(facts)[kind] for kind in kinds) for name, facts in samples.items()})
    worst_first = {name: amount for name, amount in amounts.most_common() if amount}
    return {"total": amounts.total(), "images": worst_first}


def _faults_of_scenes(scenes: dict[str, Json], width: int) -> Json:
    suspects = []
    poor_pairs = []
    for scene, facts in scenes.items():
        cameras = facts["cameras"]
        for frame, person, i, j, error_px in facts["suspects"]:
            suspects.append(
                {"frame": frame, "person": person, "cameras": [cameras[i], cameras[j]], "error_px": error_px}
            )
        for i, j in np.argwhere(facts["residuals_px"] > POOR_FIT * width):
            residual_px = round(min(float(facts["residuals_px"][i, j]), width), 1)  # JSON has no infinity.
            poor_pairs.append(
                {"scene": scene, "from": cameras[i], "to": cameras[j], "residual_px": residual_px}
            )
    return {
        "suspect_ids": sorted(suspects, key=lambda suspect: -suspect["error_px"]),
        "poor_camera_pairs": sorted(poor_pairs, key=lambda pair: -pair["residual_px"]),
    }
