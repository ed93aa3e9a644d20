"""What the frames of a scene share: the rig's homographies, regions of interest and distance maps."""

from collections.abc import Iterator, Sequence

import numpy as np

from gtbuild.density import map_shape
from gtbuild.errors import some_of
from gtbuild.manifest import Manifest
from gtbuild.multiview import distance
from gtbuild.multiview.geometry import Status
from gtbuild.multiview.rig import POOR_FIT, Rig, fit_rig
from gtbuild.multiview.tracks import align_people, join_frames
from gtbuild.pipelines.frame_entry import ViewSettings, pair_tally
from gtbuild.readers.multi_view.camera_files import read_calibration, read_depth
from gtbuild.readers.multi_view.masks import read_region
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.records import Camera, Labels, SceneSource
from gtbuild.scale.neighbours import mean_neighbour_distance
from gtbuild.shards.schema import Entry, Json

MAX_STORED_SUSPECTS = 1000
_SUSPECTS_NAMED = 3


def build_scene(scene: SceneSource, manifest: Manifest, settings: ViewSettings) -> Entry:
    shape_hw = settings.shape_hw
    aligned_frames = []
    training_heads: list[list[Labels]] = [[] for _ in scene.cameras]
    for frame in scene.frames:
        views = seen_heads(frame, scene.cameras, manifest, shape_hw)
        points_xy = [view.points_xy for view in views]
        person_ids = [np.asarray(view.person_ids) for view in views]
        aligned_frames.append((frame.cameras, *align_people(points_xy, person_ids, shape_hw)))
        if frame.split == "train":
            for number, view in zip(frame.cameras, views, strict=True):
                training_heads[number].append(view)

    distance_maps, sources = _distance_maps(scene, manifest, training_heads, settings)
    records = {}
    for number, camera in enumerate(scene.cameras):
        record = {"distance": distance_maps[number]}
        region = read_region(camera, shape_hw, settings.stride)
        if region:
            record["roi"], _coverage = region
        records[f"camera{number}"] = record

    facts: Json = {
        "cameras": [camera.name for camera in scene.cameras],
        "distance_sources": sources,
        "tally": {},
    }
    if settings.fit == "rig":
        is_training = np.array([frame.split == "train" for frame in scene.frames])
        rig = fit_rig(join_frames(aligned_frames, len(scene.cameras), shape_hw), is_training)
        records["rig"] = rig.arrays
        facts |= _rig_facts(rig, scene, shape_hw)
    return Entry(facts, records)


def _distance_maps(
    scene: SceneSource, manifest: Manifest, training_heads: Sequence[Sequence[Labels]], settings: ViewSettings
) -> tuple[np.ndarray, list[str]]:
    """Return (cameras, h, w) relative distances, and the name of the source that each camera's came from."""
    maps = []
    sources = []
    for number, camera in enumerate(scene.cameras):
        candidates = _candidate_maps(camera, number, manifest, training_heads[number], settings)
        source, best = next((source, found) for source, found in candidates if found is not None)
        maps.append(best)
        sources.append(source)
    # Each source has its own unit, so only maps of one source can share a scale.
    relative = np.empty((len(maps), *maps[0].shape), np.float32)
    for source in set(sources):
        members = [number for number in range(len(maps)) if sources[number] == source]
        relative[members] = distance.relative([maps[number] for number in members])
    return relative, sources


def _candidate_maps(
    camera: Camera, number: int, manifest: Manifest, training_views: Sequence[Labels], settings: ViewSettings
) -> Iterator[tuple[str, np.ndarray | None]]:
    """Yield one camera's sources of distance, best first, each with its map or None. The last never fails."""
    cells_hw = map_shape(settings.shape_hw, settings.stride)
    if camera.depth_file:
        yield "depth", distance.from_depth(read_depth(camera.depth_file), cells_hw)
    if camera.calibration_files:
        calibration = read_calibration(camera.calibration_files, manifest.calibration_names[number])
        yield "calibration", distance.from_calibration(*calibration, camera.shape_hw, cells_hw)
    crowded = [view for view in training_views if len(view.points_xy) > 1]
    if crowded:
        relative_rows = np.concatenate([view.points_xy[:, 1] for view in crowded]) / settings.shape_hw[0]
        sizes_px = np.concatenate([_head_sizes(view) for view in crowded])
        yield "training heads", distance.from_heads(relative_rows, sizes_px, cells_hw)
    yield "image row", distance.from_rows(cells_hw)


def _head_sizes(view: Labels) -> np.ndarray:
    return mean_neighbour_distance(view.points_xy) if view.box_sizes is None else view.box_sizes


def _rig_facts(rig: Rig, scene: SceneSource, shape_hw: tuple[int, int]) -> Json:
    frame_names = [frame.name for frame in scene.frames]
    periods = zip(frame_names, rig.period.tolist(), strict=True)
    suspects = [
        [frame_names[int(frame)], int(person), int(i), int(j), round(error_px, 1)]
        for frame, person, i, j, error_px in rig.suspects[:MAX_STORED_SUSPECTS].tolist()
    ]
    remarks = _remarks(rig, scene, suspects, width=shape_hw[1])
    return {
        "period_of": {name: period for name, period in periods if period},
        "suspects": suspects,
        "tally": pair_tally(rig.arrays, shape_hw),
        "remarks": [f"{scene.name}: {remark}" for remark in remarks],
    }


def _remarks(rig: Rig, scene: SceneSource, suspects: Sequence[list], width: int) -> Iterator[str]:
    names = [camera.name for camera in scene.cameras]
    for camera, frame in np.argwhere(np.diff(rig.poses, axis=1)).tolist():
        yield f"camera {names[camera]} moved before {scene.frames[frame + 1].name}; each pose has its own fit"

    worst_px = np.nan_to_num(rig.arrays["residuals_px"], posinf=width).max(axis=0)  # Over the periods.
    poor = sorted(np.argwhere(worst_px > POOR_FIT * width).tolist(), key=lambda pair: -worst_px[*pair])
    if poor:
        listed = some_of([f"{names[i]} to {names[j]} ({worst_px[i, j]:.0f} px)" for i, j in poor])
        yield f"poor fits, from a distorting lens, a low camera or uneven ground: {listed}"

    shares_ids_only = (rig.arrays["status"] == Status.NO_OVERLAP) & (rig.arrays["pairs"] > 0)
    unproven = np.argwhere(np.triu(shares_ids_only).any(axis=0))
    if len(unproven):
        listed = some_of([f"{names[i]} and {names[j]}" for i, j in unproven])
        yield (
            f"shared ids that show no consistent overlap: {listed}. "
            "If each camera numbers its people separately, add --match-ids"
        )

    if suspects:
        cases = [
            f"person {person} of {frame} in {names[i]} and {names[j]}" for frame, person, i, j, _ in suspects
        ]
        listed = some_of(cases, _SUSPECTS_NAMED)
        yield f"suspect person ids, far from where the homography puts them: {listed}"
