"""Small pictures of an audit's worst cases."""

from base64 import b64encode
from collections.abc import Sequence

import numpy as np

from gtbuild.images import encode, load_photo, resize
from gtbuild.jobs.job import Job
from gtbuild.pipelines.heads import in_pixels
from gtbuild.points import inside
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.readers.single_view.search import read_labels
from gtbuild.records import Camera, FrameSource, PhotoSource
from gtbuild.reports.preview.drawing import draw_circles, sheet, zoomed
from gtbuild.shards.schema import Json

WORST_CASES, SIDE_PX, MARGIN_PX = 6, 420, 24
GREEN, RED = (60, 255, 60), (255, 30, 30)
Figure = tuple[str, str]  # Caption, and a JPEG in base 64.


def thumbnails(job: Job, found: Json) -> dict[str, list[Figure]]:
    sources = {unit.name: unit.source for unit in job.units}
    if "suspect_ids" in found:
        cases = {(case["frame"], case["person"]): case for case in found["suspect_ids"][::-1]}
        worst = sorted(cases.values(), key=lambda case: -case["error_px"])[:WORST_CASES]
        return {"suspect_ids": [_suspect(job, sources[case["frame"]], case) for case in worst]}
    figures = {
        kind: [
            _figure(f"{name}: {amount:,}", [_marked(job, sources[name], kind)])
            for name, amount in list(found[kind]["images"].items())[:WORST_CASES]
        ]
        for kind in ("outside_points", "duplicate_points")
    }
    for kind in ("copies_across_splits", "copies_within_a_split"):
        figures[kind] = []
        for group in found[kind][:WORST_CASES]:
            shown = [group[0], group[-1]]
            photos = [load_photo(sources[photo["name"]].image_file, SIDE_PX).rgb for photo in shown]
            figures[kind].append(_figure(" and ".join(photo["name"] for photo in shown), photos))
    return figures


def _figure(caption: str, panels: Sequence[np.ndarray]) -> Figure:
    if len(panels) > 1:
        panels = [zoomed(panel, 200 / len(panel)) for panel in panels]
    return caption, b64encode(encode(sheet([panels]), quality=85)).decode()


def _marked(job: Job, source: PhotoSource, kind: str) -> np.ndarray:
    """The photo in a margin, on whose edge the points that are further out are shown."""
    photo, stored = load_photo(source.image_file, SIDE_PX), job.manifest.label_frame == "stored"
    shape_hw = photo.stored_shape_hw if stored else photo.original_shape_hw
    points = in_pixels(read_labels(source, job.manifest.format), shape_hw, source.name).points_xy
    if kind == "outside_points":
        points = points[~inside(points, shape_hw)]
    else:
        distinct, repeats = np.unique(points, axis=0, return_counts=True)
        points = distinct[repeats > 1]
    points = (
        (photo.upright_points(points) if stored else points) * photo.shape_hw[1] / photo.original_shape_hw[1]
    )
    picture = np.pad(photo.rgb // 3 * 2, ((MARGIN_PX,) * 2, (MARGIN_PX,) * 2, (0, 0)), constant_values=235)
    _ring(picture, np.clip(points + MARGIN_PX, 4, np.subtract(picture.shape[1::-1], 4)), 8, RED)
    return picture


def _suspect(job: Job, source: tuple[Sequence[Camera], FrameSource], case: Json) -> Figure:
    (cameras, frame), shape_hw = source, job.recipe.settings["shape_hw"]
    panels = []
    for view, heads in enumerate(seen_heads(frame, cameras, job.manifest, shape_hw)):
        if cameras[frame.cameras[view]].name in case["cameras"]:
            picture = np.full((*shape_hw, 3), 90, np.uint8)
            if frame.image_files:
                picture = resize(load_photo(frame.image_files[view], max(shape_hw)).rgb, shape_hw).copy()
            draw_circles(picture, heads.points_xy, 6, GREEN)
            _ring(picture, heads.points_xy[heads.person_ids == case["person"]], 26, RED)
            panels.append(picture)
    return _figure(f"{case['frame']}: person {case['person']} in {' and '.join(case['cameras'])}", panels)


def _ring(
    picture: np.ndarray, centres_xy: np.ndarray, diameter_px: int, colour: tuple[int, int, int]
) -> None:
    for inset in (0, 1.5, 3):
        draw_circles(picture, centres_xy, diameter_px - inset, colour)
