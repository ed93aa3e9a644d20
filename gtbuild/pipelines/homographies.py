"""The `homographies` job: an entry for each frame, and one for what a scene's frames share."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gtbuild.density import DEFAULT_SIGMA_RATIO
from gtbuild.errors import GtbuildError
from gtbuild.files import digest
from gtbuild.jobs.job import EntryBuilder, Job, Unit, resolve_names
from gtbuild.jobs.lockstep import as_one_step
from gtbuild.manifest import HOMOGRAPHIES, Manifest
from gtbuild.options import Options
from gtbuild.pipelines.frame_entry import ViewSettings, build_frame
from gtbuild.pipelines.scene_entry import build_scene
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.readers.multi_view.search import find_scenes
from gtbuild.records import Camera, FrameSource, SceneSource
from gtbuild.shards.schema import Entry, labels_digest

# Raise this with any change to what the same photos, labels and settings give.
ALGORITHM_VERSION = 1
DEFAULT_WIDTH = 640


class FrameInScene(NamedTuple):
    cameras: tuple[Camera, ...]  # All of the scene's.
    frame: FrameSource


ViewSource = SceneSource | FrameInScene


def homographies_job(manifest: Manifest, root: Path, options: Options) -> Job[ViewSource]:
    search = SceneSearch.from_options(manifest, root, options)
    scenes = find_scenes(search)
    excluded = resolve_names((frame.name for scene in scenes for frame in scene.frames), options.exclude)
    settings = _settings(manifest, options, scenes)

    scene_units = []
    frame_units = []
    for scene in scenes:
        units = [_frame_unit(scene, frame) for frame in scene.frames]
        frame_units += units
        kept = [unit for unit in units if unit.name not in excluded]
        if kept:
            scene_units.append(_scene_unit(scene, kept))
    builder = EntryBuilder(
        kind=HOMOGRAPHIES,
        settings=asdict(settings),
        algorithm=f"views {ALGORITHM_VERSION}",
        steps=partial(as_one_step, _build, manifest, settings),
    )
    return Job(builder, scene_units + frame_units, excluded, search.skipped, search.manifest, search.remarks)


def _build(manifest: Manifest, settings: ViewSettings, source: ViewSource) -> Entry:
    if isinstance(source, SceneSource):
        return build_scene(source, manifest, settings)
    return build_frame(source.frame, source.cameras, manifest, settings)


def _frame_unit(scene: SceneSource, frame: FrameSource) -> Unit[ViewSource]:
    cameras = [scene.cameras[number] for number in frame.cameras]
    paths = [*frame.image_files, *frame.label_files, *(camera.mask_file for camera in cameras)]
    other_inputs = [
        [(camera.name, camera.shape_hw) for camera in cameras],
        frame.cameras,
        frame.official_count,
        [labels_digest(labels) for labels in frame.labels or ()],
    ]
    if frame.video_frame is not None:
        other_inputs.append(frame.video_frame)
    return Unit(
        name=frame.name,
        split=frame.split,
        files=tuple(path for path in paths if path),
        input_digest=digest(other_inputs),
        source=FrameInScene(scene.cameras, frame),
        scene=scene.name,
        pictures=len(cameras),
    )


def _scene_unit(scene: SceneSource, frame_units: Sequence[Unit[ViewSource]]) -> Unit[ViewSource]:
    """It reads labels alone, so a task that gets it opens no other task's photos."""
    names = {unit.name for unit in frame_units}
    frames = tuple(replace(frame, image_files=()) for frame in scene.frames if frame.name in names)
    paths: list[str | None] = [path for frame in frames for path in frame.label_files]
    for camera in scene.cameras:
        paths += [camera.mask_file, camera.depth_file, *camera.calibration_files]
    files = tuple(path for path in paths if path)
    other_inputs = [len(files), [(unit.name, unit.split, unit.input_digest) for unit in frame_units]]
    return Unit(
        name=f"scene {scene.name}",
        split=None,
        files=files,
        input_digest=digest(other_inputs),
        source=replace(scene, frames=frames),
        scene=scene.name,
    )


def _settings(manifest: Manifest, options: Options, scenes: Sequence[SceneSource]) -> ViewSettings:
    height, width = _working_shape(manifest, scenes)
    head_size_px = float(options.head_size or manifest.head_size_px)
    if not 0 < head_size_px <= min(width, height):
        raise GtbuildError(f"a head size of {head_size_px:g} px does not fit views of {width} x {height}")
    return ViewSettings(
        dataset=manifest.name,
        stride=options.stride,
        fit=options.fit,
        labels_only=options.labels_only,
        shape_hw=(height, width),
        head_size_px=head_size_px,
        sigma_px=options.sigma or DEFAULT_SIGMA_RATIO * head_size_px,
        views_per_sample=manifest.views_per_sample or None,
        draws_per_frame=manifest.draws_per_frame,
    )


def _working_shape(manifest: Manifest, scenes: Sequence[SceneSource]) -> tuple[int, int]:
    """The manifest's (height, width), or else the default width with the first camera's proportions."""
    if manifest.working_size:
        width, height = manifest.working_size
        return height, width
    height, width = scenes[0].cameras[0].shape_hw if scenes else (1, 1)
    return max(round(DEFAULT_WIDTH * height / width), 1), DEFAULT_WIDTH
