"""Small pictures of an audit's worst cases."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtbuild.images import encode, load_photo, resize
from gtbuild.jobs.job import Job
from gtbuild.pipelines.heads import in_pixels
from gtbuild.pipelines.homographies import FrameInScene
from gtbuild.points import inside
from gtbuild.readers.multi_view.camera_files import view_photo
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.readers.single_view.search import read_labels
from gtbuild.records import PhotoSource
from gtbuild.reports.preview.drawing import GREEN, RED, blank_picture, draw_circles, sheet, zoomed
from gtbuild.shards.schema import Json

WORST_CASES = 6
SIDE_PX = 420
MARGIN_PX = 24
_MARGIN_GREY = 235
_PAIR_HEIGHT_PX = 200
_JPEG_QUALITY = 85
# Diameters of the marks.
_HEAD_PX = 6
_FAULT_PX = 8
_SUSPECT_PX = 26


class Thumbnail(NamedTuple):
    caption: str
    jpeg_base64: str


def thumbnails(job: Job, found: Json) -> dict[str, list[Thumbnail]]:
    """The pictures for each kind of finding."""
    sources = {unit.name: unit.source for unit in job.units}
    if "suspect_ids" in found:
        cases = _worst_case_of_each_person(found["suspect_ids"])[:WORST_CASES]
        return {"suspect_ids": [_suspect(job, sources[case["frame"]], case) for case in cases]}
    figures = {}
    for kind in ("outside_points", "duplicate_points"):
        worst = list(found[kind]["images"].items())[:WORST_CASES]
        figures[kind] = [
            _thumbnail(f"{name}: {amount:,}", [_marked(job, sources[name], kind)]) for name, amount in worst
        ]
    for kind in ("copies_across_splits", "copies_within_a_split"):
        figures[kind] = []
        for group in found[kind][:WORST_CASES]:
            names = [group[0]["name"], group[-1]["name"]]
            photos = [load_photo(sources[name].image_file, SIDE_PX).rgb for name in names]
            figures[kind].append(_thumbnail(" and ".join(names), photos))
    return figures


def _worst_case_of_each_person(cases_worst_first: Sequence[Json]) -> list[Json]:
    cases: dict[tuple[str, int], Json] = {}
    for case in cases_worst_first:
        cases.setdefault((case["frame"], case["person"]), case)
    return list(cases.values())


def _thumbnail(caption: str, panels: Sequence[np.ndarray]) -> Thumbnail:
    if len(panels) > 1:
        panels = [zoomed(panel, _PAIR_HEIGHT_PX / len(panel)) for panel in panels]
    return Thumbnail(caption, b64encode(encode(sheet([panels]), quality=_JPEG_QUALITY)).decode())


def _marked(job: Job, source: PhotoSource, kind: str) -> np.ndarray:
    """The photo in a margin, on whose edge the points that are further out are shown."""
    photo = load_photo(source.image_file, SIDE_PX)
    labelled_as_stored = job.manifest.label_frame == "stored"
    shape_hw = photo.stored_shape_hw if labelled_as_stored else photo.original_shape_hw
    points_xy = in_pixels(read_labels(source, job.manifest.format), photo, job.manifest).points_xy
    if kind == "outside_points":
        points_xy = points_xy[~inside(points_xy, shape_hw)]
    else:
        distinct, repeats = np.unique(points_xy, axis=0, return_counts=True)
        points_xy = distinct[repeats > 1]
    if labelled_as_stored:
        points_xy = photo.upright_points(points_xy)
    zoom = photo.shape_hw[1] / photo.original_shape_hw[1]

    dimmed = photo.rgb // 3 * 2
    margins = ((MARGIN_PX, MARGIN_PX), (MARGIN_PX, MARGIN_PX), (0, 0))
    picture = np.pad(dimmed, margins, constant_values=_MARGIN_GREY)
    height, width = picture.shape[:2]
    radius = _FAULT_PX / 2
    centres_xy = np.clip(points_xy * zoom + MARGIN_PX, radius, (width - radius, height - radius))
    draw_circles(picture, centres_xy, _FAULT_PX, RED, thickness=2)
    return picture


def _suspect(job: Job, source: FrameInScene, case: Json) -> Thumbnail:
    cameras, frame = source
    shape_hw = job.builder.settings["shape_hw"]
    panels = []
    for view, heads in enumerate(seen_heads(frame, cameras, job.manifest, shape_hw)):
        if cameras[frame.cameras[view]].name not in case["cameras"]:
            continue
        if frame.image_files:
            picture = resize(view_photo(frame, view).rgb, shape_hw).copy()
        else:
            picture = blank_picture(shape_hw)
        draw_circles(picture, heads.points_xy, _HEAD_PX, GREEN)
        suspect_xy = heads.points_xy[heads.person_ids == case["person"]]
        draw_circles(picture, suspect_xy, _SUSPECT_PX, RED, thickness=2)
        panels.append(picture)
    return _thumbnail(f"{case['frame']}: person {case['person']} in {' and '.join(case['cameras'])}", panels)
