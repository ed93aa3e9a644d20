"""The `homographies` job: an entry for each frame, and one for what a scene's frames share."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from gtbuild.density import DEFAULT_SIGMA_RATIO
from gtbuild.errors import GtbuildError
from gtbuild.jobs.exclude import resolve_names
from gtbuild.jobs.job import Job, Recipe, Unit
from gtbuild.manifest import HOMOGRAPHIES, Manifest
from gtbuild.options import Options
from gtbuild.pipelines.frame_entry import ViewSettings, build_frame
from gtbuild.pipelines.scene_entry import build_scene
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.readers.multi_view.search import find_scenes
from gtbuild.records import Camera, FrameSource, SceneSource, Skipped
from gtbuild.shards.schema import SCENE_SPLIT, Entry, digest, labels_digest

# Raise this with any change to what the same photos, labels and settings give.
ALGORITHM_VERSION = 1
DEFAULT_WIDTH = 640


def homographies_job(manifest: Manifest, root: Path, options: Options) -> Job:
    labels_root, skipped = Path(options.labels) if options.labels else None, Skipped()
    search = SceneSearch(manifest, root, labels_root, options.labels_only, options.unlabelled, skipped)
    scenes = find_scenes(search)
    excluded = resolve_names([frame for scene in scenes for frame in scene.frames], options.exclude)
    settings = _settings(manifest, options, scenes[0].cameras[0] if scenes else None)
    scene_units, frame_units = [], []
    for scene in scenes:
        units = [_frame_unit(scene, frame) for frame in scene.frames]
        frame_units += units
        if kept := [unit for unit in units if unit.name not in excluded]:
            scene_units.append(_scene_unit(scene, kept))
    recipe = Recipe(
        HOMOGRAPHIES, vars(settings), f"views {ALGORITHM_VERSION}", partial(_build, manifest, settings)
    )
    return Job(recipe, scene_units + frame_units, excluded, skipped, search.manifest, search.remarks)


def _build(
    manifest: Manifest, settings: ViewSettings, source: SceneSource | tuple[tuple[Camera, ...], FrameSource]
) -> Entry:
    if isinstance(source, SceneSource):
        return build_scene(source, manifest, settings)
    return build_frame(source[1], source[0], manifest, settings)


def _frame_unit(scene: SceneSource, frame: FrameSource) -> Unit:
    cameras = [scene.cameras[number] for number in frame.cameras]
    files = (
        *frame.image_files,
        *filter(None, (*frame.label_files, *(camera.mask_file for camera in cameras))),
    )
    given = [
        [(camera.name, camera.shape_hw) for camera in cameras],
        frame.cameras,
        frame.official_count,
        [labels_digest(labels) for labels in frame.labels or ()],
    ]
    return Unit(
        frame.name, frame.split, files, digest(given), (scene.cameras, frame), scene.name, len(cameras)
    )


def _scene_unit(scene: SceneSource, frame_units: list[Unit]) -> Unit:
    """It reads labels alone, so a task that gets it opens no other task's photos."""
    frames = tuple(replace(unit.source[1], image_files=()) for unit in frame_units)
    camera_files = (
        (camera.mask_file, camera.depth_file, *camera.calibration_files) for camera in scene.cameras
    )
    files = tuple(filter(None, chain(*(frame.label_files for frame in frames), *camera_files)))
    given = digest([len(files), [(unit.name, unit.split, unit.given) for unit in frame_units]])
    return Unit(
        f"{SCENE_SPLIT} {scene.name}", SCENE_SPLIT, files, given, replace(scene, frames=frames), scene.name
    )


def _settings(manifest: Manifest, options: Options, camera: Camera | None) -> ViewSettings:
    height, width = camera.shape_hw if camera else (1, 1)
    width, height = manifest.working_size or (DEFAULT_WIDTH, max(round(DEFAULT_WIDTH * height / width), 1))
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
