"""Scoring a multi-view run, beside baselines that fuse the same single-view counts."""

from pathlib import Path
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards
from gtbuild_models.device import keep_freed_memory
from gtbuild_models.evaluate import Evaluation, seen_error
from gtbuild_models.metrics import count_errors, errors_by_crowd_size
from gtbuild_models.multiview.frame_maps import FrameMaps
from gtbuild_models.multiview.homography_stage import transfer_errors_px
from gtbuild_models.multiview.scene_counter import SceneCounter
from gtbuild_models.multiview.splits import moments_of
from gtbuild_models.multiview.views import picture_of
from gtbuild_models.reporter import Reporter
from gtbuild_models.scoring import counts_of
from gtbuild_models.splits import Subset

BASELINES = ("sum", "constant", "field_of_view")
_KEPT_BYTES = 1 << 28  # Only one moment's views are ever needed again.


def evaluate(
    run: Path, shards: Shards, split: str, device: str, allow_seen: bool, reporter: Reporter
) -> Evaluation:
    keep_freed_memory()
    counter = SceneCounter.load(run, device)
    with blaming(run, "a model"):
        frames = _frames_to_score(counter.header["samples"]["val"], shards, split)
        if (seen := _seen_in_training(counter, frames, split)) and not allow_seen:
            raise seen_error(seen, f"{split} frames in {shards.folder}")
        constant = float(counter.header["constant"])
    if tuple(shards.settings["shape_hw"]) != counter.shape_hw:
        reporter.say(
            f"These shards have another size than the run's {counter.shape_hw[1]} x {counter.shape_hw[0]}. "
            "They are scored at their own, so `cli predict` may count differently."
        )
    rows, view_errors, errors_px = [], [], []
    maps_of = FrameMaps(counter.network, counter.device, _KEPT_BYTES)
    with reporter.progress("Counting", len(frames)) as advance:
        for frame in frames:
            scene = counter.network.count(maps_of(frame))
            total = float(scene.view_counts.sum())
            row: dict[str, Any] = {"name": frame.name, "views": len(frame.views), "labelled": frame.count}
            row |= {"predicted": scene.count, "error": scene.count - frame.count}
            rows.append(
                row | dict(zip(BASELINES, (total, constant * total, scene.field_of_view_count), strict=True))
            )
            view_errors += abs(scene.view_counts - [view.count for view in frame.views]).tolist()
            if found := transfer_errors_px(frame, scene.homographies):
                errors_px.append(np.mean(found))
            advance(1)
    predicted, labelled = counts_of(rows)
    return Evaluation(
        rows,
        {
            "split": split,
            "frames": len(rows),
            **count_errors(predicted, labelled),
            "baselines": {name: count_errors([row[name] for row in rows], labelled) for name in BASELINES},
            "view_mae": float(np.mean(view_errors)),
            "homography_error_px": float(np.mean(errors_px)) if errors_px else None,
            "by_crowd_size": errors_by_crowd_size(predicted, labelled),
            "seen_in_training": seen,
        },
    )


def _frames_to_score(validated: dict[str, str], shards: Shards, split: str) -> Subset[Frame]:
    def role(frame: Frame) -> str:
        cut = frame.split == "train" and frame.frame_name in validated
        return "val" if cut and validated[frame.frame_name] == frame.fingerprint else frame.split

    roles = [role(frame) for frame in shards]
    if split not in roles:
        choices = " or ".join(sorted(set(roles)))
        raise GtbuildError(f"{shards.folder} has no {split} frames for this run. Give --split {choices}.")
    return Subset(shards, [index for index, own in enumerate(roles) if own == split])


def _seen_in_training(counter: SceneCounter, frames: Subset[Frame], split: str) -> list[str]:
    """Name the frames that the run learned from, under any name."""
    samples = counter.header["samples"]
    learned = samples["train"] | (samples["val"] if split == "test" else {})
    known = {*learned.values(), *counter.header["seen_by_counter"]}

    def is_seen(frame: Frame) -> bool:
        view = frame.views[0]
        if view.shape_hw != counter.shape_hw and frame.frame_name in learned:  # Resized, it has other bytes.
            return counter.cameras.recognise(picture_of(view)) is not None
        return frame.fingerprint in known

    return [frame.frame_name for frame in moments_of(frames) if is_seen(frame)]
