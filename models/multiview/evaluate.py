"""Scoring a multi-view run, beside baselines that fuse the same single-view counts."""

from functools import partial
from pathlib import Path
from statistics import fmean

import xxhash

from gtbuild.errors import blaming
from gtbuild.fingerprint import THUMBNAIL_SIDE, fingerprint
from gtbuild.images import open_photo
from gtbuild.shards.copies import PhotoIdentity
from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards, open_shards
from gtbuild_models.data.crops import picture_of
from gtbuild_models.data.leaks import find_seen, learned_samples
from gtbuild_models.data.splits import Subset, moments_of
from gtbuild_models.evaluation import (
    Evaluation,
    ScoringRequest,
    described,
    samples_of_split,
    score_all,
    split_for_strangers,
)
from gtbuild_models.metrics import Row, column, count_errors
from gtbuild_models.multiview.homography_stage import transfer_errors_px
from gtbuild_models.multiview.network import MapCache
from gtbuild_models.multiview.scene_counter import SceneCounter

BASELINES = ("sum", "constant", "field_of_view")
_CACHE_BYTES = 1 << 28  # Only one moment's views are ever needed again.


def evaluate(run: Path, shards: Shards, request: ScoringRequest) -> Evaluation:
    reporter = request.reporter
    split = split_for_strangers(shards, request)
    counter = SceneCounter.load(run, request.device)
    with blaming(run, "a model"):
        held_out = counter.header["samples"]["val"]
        frames = samples_of_split(shards, [_role_of(frame, held_out) for frame in shards], split)
        seen = _seen_in_training(counter, frames, split)
        request.check_seen(seen, len(moments_of(frames)), described(shards, split))
        constant = float(counter.header["constant"])
    split_size = len(frames)
    if request.skip_seen:
        frames = Subset(shards, [index for index in frames.indices if shards[index].frame_name not in seen])
    if tuple(shards.settings["shape_hw"]) != counter.shape_hw:
        reporter.say(
            f"These shards have another size than the run's {counter.shape_hw[1]} x {counter.shape_hw[0]}. "
            "They are scored at their own, so `cli predict` may count differently."
        )
    cache = MapCache(counter.network, counter.device, _CACHE_BYTES)
    rows = score_all(partial(_score_frame, cache, constant), frames, reporter)
    view_errors = [error for row in rows for error in row.pop("view_errors")]
    transfer_errors = [fmean(errors) for errors in [row.pop("transfer_errors_px") for row in rows] if errors]
    return Evaluation.of(
        rows,
        shards,
        split,
        split_size,
        baselines={name: count_errors(column(rows, name), column(rows, "labelled")) for name in BASELINES},
        view_mae=fmean(view_errors),
        homography_error_px=fmean(transfer_errors) if transfer_errors else None,
        **request.seen_entries(seen),
    )


def _score_frame(cache: MapCache, constant: float, frame: Frame) -> Row:
    scene = cache.network.count(cache(frame.views))
    total = float(scene.view_counts.sum())
    return {
        "name": frame.name,
        "views": len(frame.views),
        "labelled": frame.count,
        "predicted": scene.count,
        "error": scene.count - frame.count,
        "sum": total,
        "constant": constant * total,
        "field_of_view": scene.field_of_view_count,
        "view_errors": abs(scene.view_counts - [view.count for view in frame.views]),
        "transfer_errors_px": transfer_errors_px(frame, scene.homographies),
    }


def _role_of(frame: Frame, held_out: dict[str, str]) -> str:
    """The frame's split, or "val" if the run held it out from the training frames."""
    was_held_out = frame.frame_name in held_out and held_out[frame.frame_name] == frame.fingerprint
    return "val" if frame.split == "train" and was_held_out else frame.split


def _seen_in_training(counter: SceneCounter, frames: Subset[Frame], split: str) -> list[str]:
    """Name the frames that the run or its given counter learned from, under any name."""
    learned = learned_samples(counter.header, split)
    fingerprints = {*learned.values(), *counter.header["seen_by_counter"]}
    photos = [
        PhotoIdentity(bytes.fromhex(text), *rest)
        for text, *rest in counter.header.get("photos_of_counter", [])
    ]
    seen_as_photos = _frames_among_photos(frames, photos) if photos else set()

    def is_seen(frame: Frame) -> bool:
        view = frame.views[0]
        if view.shape_hw != counter.shape_hw and frame.frame_name in learned:  # Resized, it has other bytes.
            return counter.cameras.recognise(picture_of(view)) is not None
        return frame.fingerprint in fingerprints

    return [f.frame_name for f in moments_of(frames) if f.frame_name in seen_as_photos or is_seen(f)]


def _frames_among_photos(frames: Subset[Frame], photos: list[PhotoIdentity]) -> set[str]:
    """The names of the moments, in these frames' scenes, of which a view is among the photos."""
    scenes = {frame.scene.name: len(frame.scene.cameras) for frame in frames}
    all_views = open_shards(frames.shards.folder, views=max(scenes.values()))
    moments = {frame.frame_name: index for index, frame in enumerate(all_views) if frame.scene.name in scenes}
    names = []
    identities = []
    for frame in Subset[Frame](all_views, list(moments.values())):
        for view in frame.views:
            thumbnail = open_photo(view.image_bytes, view.name).grey_thumbnail(THUMBNAIL_SIDE)
            file_hash = xxhash.xxh3_128_hexdigest(view.image_bytes)
            names.append(frame.frame_name)
            identities.append(
                PhotoIdentity(fingerprint(thumbnail), file_hash, f"{frame.scene.name}/{view.camera}")
            )
    return {names[index] for index in find_seen(identities, photos)}
