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
from gtbuild.readers.multi_view.camera_files import read_calibration, read_depth, read_region
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.records import Labels, SceneSource
from gtbuild.scale.neighbours import mean_neighbour_distance
from gtbuild.shards.schema import Entry, Json

MAX_STORED_SUSPECTS = 1000


def build_scene(scene: SceneSource, manifest: Manifest, settings: ViewSettings) -> Entry:
    shape_hw, shape = settings.shape_hw, map_shape(settings.shape_hw, settings.stride)
    training = np.array([frame.split == "train" for frame in scene.frames])
    aligned, training_heads = [], [list[Labels]() for _ in scene.cameras]
    for frame in scene.frames:
        views = seen_heads(frame, scene.cameras, manifest, shape_hw)
        ids = [np.asarray(view.person_ids) for view in views]
        aligned.append((frame.cameras, *align_people([view.points_xy for view in views], ids, shape_hw)))
        if frame.split == "train":
            for number, view in zip(frame.cameras, views, strict=True):
                training_heads[number].append(view)
    maps, sources = _distance_maps(scene, manifest, training_heads, shape_hw, shape)
    records = {f"camera{number}": {"distance": maps[number]} for number in range(len(scene.cameras))}
    for number, camera in enumerate(scene.cameras):
        if region := read_region(camera, shape_hw, settings.stride):
            records[f"camera{number}"]["roi"] = region[0]
    facts: Json = {
        "cameras": [camera.name for camera in scene.cameras],
        "distance_sources": sources,
        "tally": {},
    }
    if settings.fit == "rig":
        rig = fit_rig(join_frames(aligned, len(scene.cameras), shape_hw), training)
        records["rig"] = rig.arrays
        names = [frame.name for frame in scene.frames]
        facts["period_of"] = {
            name: period for name, period in zip(names, rig.period.tolist(), strict=True) if period
        }
        facts["suspects"] = [
            [names[int(frame)], int(person), int(i), int(j), round(error_px, 1)]
            for frame, person, i, j, error_px in rig.suspects[:MAX_STORED_SUSPECTS].tolist()
        ]
        facts["tally"] = pair_tally(rig.arrays, shape_hw)
        facts["remarks"] = [f"{scene.name}: {remark}" for remark in _remarks(rig, scene, facts, shape_hw[1])]
    return Entry(facts, records)


def _distance_maps(
    scene: SceneSource,
    manifest: Manifest,
    training_heads: Sequence[Sequence[Labels]],
    shape_hw: tuple[int, int],
    shape: tuple[int, int],
) -> tuple[np.ndarray, list[str]]:
    """Each camera's map, from the best source that it has, and the names of those sources."""
    maps, sources = [], []
    for number, camera in enumerate(scene.cameras):
        found, source = None, "depth"
        if camera.depth_file:
            found = distance.from_depth(read_depth(camera.depth_file), shape)
        if found is None and camera.calibration_files:
            calibration = read_calibration(camera.calibration_files, manifest.calibration_names[number])
            found, source = distance.from_calibration(*calibration, camera.shape_hw, shape), "calibration"
        if found is None and (views := [view for view in training_heads[number] if len(view.points_xy) > 1]):
            rows = np.concatenate([view.points_xy[:, 1] for view in views]) / shape_hw[0]
            sizes = [
                mean_neighbour_distance(v.points_xy) if v.box_sizes is None else v.box_sizes for v in views
            ]
            found, source = distance.from_heads(rows, np.concatenate(sizes), shape), "training heads"
        maps.append(distance.from_rows(shape) if found is None else found)
        sources.append("image row" if found is None else source)
    relative = np.empty((len(maps), *shape), np.float32)
    for source in set(sources):
        members = [number for number in range(len(maps)) if sources[number] == source]
        relative[members] = distance.relative([maps[number] for number in members])
    return relative, sources


def _remarks(rig: Rig, scene: SceneSource, facts: Json, width: int) -> Iterator[str]:
    names = facts["cameras"]
    for camera, frame in np.argwhere(np.diff(rig.poses, axis=1)).tolist():
        yield f"camera {names[camera]} moved before {scene.frames[frame + 1].name}; each pose has its own fit"
    residuals = np.nan_to_num(rig.arrays["residuals_px"], posinf=width).max(axis=0)
    poor = sorted(np.argwhere(residuals > POOR_FIT * width).tolist(), key=lambda pair: -residuals[*pair])
    if poor:
        listed = some_of([f"{names[i]} to {names[j]} ({residuals[i, j]:.0f} px)" for i, j in poor])
        yield f"poor fits, from a distorting lens, a low camera or uneven ground: {listed}"
    unproven = np.triu((rig.arrays["status"] == Status.NO_OVERLAP) & (rig.arrays["pairs"] > 0)).any(axis=0)
    if unproven.any():
        listed = some_of([f"{names[i]} and {names[j]}" for i, j in np.argwhere(unproven)])
        yield f"shared ids that show no consistent overlap: {listed}"
    if suspects := facts["suspects"]:
        listed = some_of(
            [f"person {p} of {frame} in {names[i]} and {names[j]}" for frame, p, i, j, _ in suspects], 3
        )
        yield f"suspect person ids, far from where the homography puts them: {listed}"
