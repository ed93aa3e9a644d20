"""Fitting one photo's labels onto its working picture."""

from dataclasses import dataclass

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.images import Photo
from gtbuild.manifest import Manifest
from gtbuild.points import count_duplicates, move_inside, nearly_inside
from gtbuild.records import Labels


@dataclass(frozen=True)
class Heads:
    """The heads that are kept, in pixels of the working picture."""

    points_xy: np.ndarray
    box_sizes: np.ndarray | None
    tally: dict[str, int]


def place_heads(labels: Labels, photo: Photo, manifest: Manifest) -> Heads:
    """Move near misses inside, drop points further out, and refuse labels that are not this photo's."""
    stored_frame = manifest.label_frame == "stored"
    label_shape_hw, other_shape_hw = photo.original_shape_hw, photo.stored_shape_hw
    if stored_frame:
        label_shape_hw, other_shape_hw = other_shape_hw, label_shape_hw
    labels = in_pixels(labels, label_shape_hw, photo.name)
    points = labels.points_xy
    kept = nearly_inside(points, label_shape_hw)
    if _fits_far_better(nearly_inside(points, other_shape_hw), kept):
        other_frame = "upright" if stored_frame else "stored"
        raise GtbuildError(
            f"the labels fit {photo.name} only as {other_frame}, not as {manifest.label_frame} "
            f'(EXIF orientation {photo.orientation}). Set label_frame = "{other_frame}" in a manifest'
        )
    if not manifest.stray_points:
        refuse_mix_ups(points, label_shape_hw, photo.name)
    points = points[kept]
    tally = {
        "heads": len(points),
        "dropped": int((~kept).sum()),
        "moved": int(((points < 0) | (points >= label_shape_hw[::-1])).any(axis=1).sum()),
        "duplicates": count_duplicates(labels.points_xy),
    }
    zoom_xy = np.divide(photo.shape_hw, photo.original_shape_hw)[::-1]
    points = (photo.upright_points(points) if stored_frame else points) * zoom_xy
    sizes = None if labels.box_sizes is None else labels.box_sizes[kept] * np.sqrt(zoom_xy.prod())
    return Heads(move_inside(points, photo.shape_hw), sizes, tally)


def _fits_far_better(other: np.ndarray, given: np.ndarray) -> bool:
    """Whether another reading has far fewer points outside. A few strays are outside either way."""
    return bool(4 * np.count_nonzero(~other) < np.count_nonzero(~given))


def in_pixels(labels: Labels, shape_hw: tuple[int, int], name: str) -> Labels:
    height, width = shape_hw
    if labels.size_wh is not None:
        # Fractions hold for a resized copy too, as long as it has the same proportions.
        zoom = width / labels.size_wh[0] if labels.relative else 1
        if not np.abs(labels.size_wh * zoom - (width, height)).max() <= 1.5 * max(zoom, 1):
            raise GtbuildError(
                f"the labels were made at {labels.size_wh[0]:g} x {labels.size_wh[1]:g}, and {name} is "
                f"{width} x {height}. Use the photo that was labelled; if its EXIF orientation turns it, "
                'set label_frame = "stored" in a manifest'
            )
    if not labels.relative:
        return labels
    sizes = None if labels.box_sizes is None else labels.box_sizes * np.sqrt(width * height)
    return Labels(labels.points_xy * (width, height), sizes)


def refuse_mix_ups(points: np.ndarray, shape_hw: tuple[int, int], name: str) -> None:
    kept = nearly_inside(points, shape_hw)
    photo = f"{name} ({shape_hw[1]} x {shape_hw[0]})"
    if points.any() and points.min() >= 0 and points.max() <= 1:
        raise GtbuildError(
            f"the labels of {photo} all lie in [0, 1], like fractions of the image; give pixels"
        )
    if _fits_far_better(nearly_inside(points[:, ::-1], shape_hw), kept):
        raise GtbuildError(f"the labels fit {photo} only as (y, x); swap the two columns, for all photos")
    if 2 * kept.sum() < len(points):
        raise GtbuildError(
            f"over half of the points ({(~kept).sum()} of {len(points)}) are outside {photo}; "
            "were they made on another photo, or on a larger copy?"
        )
