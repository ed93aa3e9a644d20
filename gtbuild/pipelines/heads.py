"""Fitting one photo's labels onto its working picture."""

from dataclasses import dataclass, replace

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.images import Photo
from gtbuild.manifest import Manifest
from gtbuild.points import count_duplicates, fits_far_better, move_inside, nearly_inside, refuse_mix_ups
from gtbuild.records import Labels

_SIZE_TOLERANCE_PX = 1.5  # Tools round a picture's size in different ways.


@dataclass(frozen=True)
class Heads:
    """The heads that are kept, in pixels of the working picture."""

    points_xy: np.ndarray  # (N, 2)
    box_sizes: np.ndarray | None  # (N,)
    tally: dict[str, int]


def place_heads(labels: Labels, photo: Photo, manifest: Manifest) -> Heads:
    """Move near misses inside, drop points further out, and refuse labels that are not this photo's."""
    in_stored_frame = manifest.label_frame == "stored"
    label_shape_hw = photo.stored_shape_hw if in_stored_frame else photo.original_shape_hw
    other_shape_hw = photo.original_shape_hw if in_stored_frame else photo.stored_shape_hw
    labels = in_pixels(labels, photo, manifest)
    kept = nearly_inside(labels.points_xy, label_shape_hw)
    if fits_far_better(nearly_inside(labels.points_xy, other_shape_hw), kept):
        other_frame = "upright" if in_stored_frame else "stored"
        raise GtbuildError(
            f"the labels fit {photo.name} only as {other_frame}, not as {manifest.label_frame} "
            f'(EXIF orientation {photo.orientation}). Set label_frame = "{other_frame}" in a manifest'
        )
    if not manifest.stray_points:
        refuse_mix_ups(labels.points_xy, label_shape_hw, photo.name)

    points_xy = labels.points_xy[kept]
    near_misses = ((points_xy < 0) | (points_xy >= label_shape_hw[::-1])).any(axis=1)
    tally = {
        "heads": len(points_xy),
        "dropped": int((~kept).sum()),
        "moved": int(near_misses.sum()),
        "duplicates": count_duplicates(labels.points_xy),
    }
    if in_stored_frame:
        points_xy = photo.upright_points(points_xy)
    zoom_xy = np.divide(photo.shape_hw, photo.original_shape_hw)[::-1]
    sizes = None if labels.box_sizes is None else labels.box_sizes[kept] * np.sqrt(zoom_xy.prod())
    return Heads(move_inside(points_xy * zoom_xy, photo.shape_hw), sizes, tally)


def in_pixels(labels: Labels, photo: Photo, manifest: Manifest) -> Labels:
    """The labels in pixels of the photo's file. Refuse those that state another size."""
    height, width = photo.stored_shape_hw if manifest.label_frame == "stored" else photo.original_shape_hw
    # Label Studio shows a turned photo upright, and yet exports the size in the photo's header.
    accepted_shapes_hw = [(height, width), photo.stored_shape_hw]
    if labels.size_wh is not None and not any(_made_at(labels, shape) for shape in accepted_shapes_hw):
        raise GtbuildError(
            f"the labels were made at {labels.size_wh[0]:g} x {labels.size_wh[1]:g}, and {photo.name} is "
            f"{width} x {height}. Use the photo that was labelled"
        )
    if not labels.relative:
        return labels
    sizes = None if labels.box_sizes is None else labels.box_sizes * np.sqrt(width * height)
    return replace(labels, points_xy=labels.points_xy * (width, height), box_sizes=sizes, relative=False)


def _made_at(labels: Labels, shape_hw: tuple[int, int]) -> bool:
    """Whether the labels state this size. Fractions also hold for a resized copy of the same proportions."""
    size_wh = np.asarray(labels.size_wh)
    zoom = shape_hw[1] / size_wh[0] if labels.relative else 1
    return bool(np.abs(size_wh * zoom - shape_hw[::-1]).max() <= _SIZE_TOLERANCE_PX * max(zoom, 1))
