"""A survey as the audit's JSON."""

from collections import Counter

import numpy as np

from gtbuild.fingerprint import copy_groups
from gtbuild.jobs.job import Job
from gtbuild.manifest import SCALE_MAPS
from gtbuild.multiview.rig import POOR_FIT
from gtbuild.reports.audit.survey import SIZE_EDGES_PX, Survey
from gtbuild.shards.schema import SCENE_SPLIT, Json


def findings(job: Job, survey: Survey) -> Json:
    samples = {name: facts for name, facts in survey.facts.items() if facts["split"] != SCENE_SPLIT}
    counts = np.array([facts.get("labelled_count", facts["count"]) for facts in samples.values()], int)
    result = {
        "dataset": job.manifest.name,
        "samples": len(samples),
        "splits": dict(Counter(facts["split"] for facts in samples.values())),
        "heads": int(counts.sum()),
        "counts": _distribution(counts),
        "remarks": job.remarks
        + [remark for facts in survey.facts.values() for remark in facts.get("remarks", ())],
        "skipped": job.skipped.by_reason,
        "unreadable": dict(sorted(survey.errors.items())),
    }
    if job.recipe.kind == SCALE_MAPS:
        return result | _of_photos(samples, survey.size_counts)
    scenes = {name.partition(" ")[2]: facts for name, facts in survey.facts.items() if name not in samples}
    return result | _of_scenes(scenes, job.recipe.settings["shape_hw"][1])


def _distribution(counts: np.ndarray) -> Json:
    if not len(counts):
        return {"edges": [], "histogram": []}
    step = -(-(np.ptp(counts) + 1) // 30)
    histogram, edges = np.histogram(counts, np.arange(counts.min(), counts.max() + step + 1, step))
    summary = {"least": int(counts.min()), "median": float(np.median(counts)), "most": int(counts.max())}
    return summary | {"edges": edges.tolist(), "histogram": histogram.tolist()}


def _per_image(samples: dict[str, Json], *kinds: str) -> Json:
    amounts = {name: sum(facts["tally"][kind] for kind in kinds) for name, facts in samples.items()}
    return {"total": sum(amounts.values()), "images": dict((+Counter(amounts)).most_common())}


def _of_photos(samples: dict[str, Json], size_counts: np.ndarray) -> Json:
    names = list(samples)
    groups = copy_groups([bytes.fromhex(facts["fingerprint"]) for facts in samples.values()])
    copies = [[{"name": names[at], "split": samples[names[at]]["split"]} for at in group] for group in groups]
    used = np.flatnonzero(size_counts)
    first, last = (used[0], used[-1] + 1) if len(used) else (0, 0)
    return {
        "head_sizes": {
            "edges": SIZE_EDGES_PX[first : last + 1].round(1).tolist(),
            "histogram": size_counts[first:last].tolist(),
        },
        "outside_points": {
            **{kind: _per_image(samples, kind)["total"] for kind in ("moved", "dropped")},
            **_per_image(samples, "moved", "dropped"),
        },
        "duplicate_points": _per_image(samples, "duplicates"),
        "copies_across_splits": [group for group in copies if len({photo["split"] for photo in group}) > 1],
        "copies_within_a_split": [group for group in copies if len({photo["split"] for photo in group}) == 1],
    }


def _of_scenes(scenes: dict[str, Json], width: int) -> Json:
    suspects, pairs = [], []
    for scene, facts in scenes.items():
        cameras, residuals = facts["cameras"], facts["residuals_px"]
        suspects += [
            {"frame": frame, "person": person, "cameras": [cameras[i], cameras[j]], "error_px": error_px}
            for frame, person, i, j, error_px in facts["suspects"]
        ]
        pairs += [
            {
                "scene": scene,
                "from": cameras[i],
                "to": cameras[j],
                "residual_px": round(min(float(residuals[i, j]), width), 1),
            }
            for i, j in np.argwhere(residuals > POOR_FIT * width)
        ]
    return {
        "suspect_ids": sorted(suspects, key=lambda suspect: -suspect["error_px"]),
        "poor_camera_pairs": sorted(pairs, key=lambda pair: -pair["residual_px"]),
    }
