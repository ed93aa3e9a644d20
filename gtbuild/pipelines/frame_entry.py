"""From one frame's photos and labels to its entry in a shard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gtbuild.density import density_map, region_density_map
from gtbuild.errors import GtbuildError
from gtbuild.manifest import Manifest
from gtbuild.multiview.geometry import Status
from gtbuild.multiview.matching import matching_maps
from gtbuild.multiview.rig import POOR_FIT, fit_frame
from gtbuild.multiview.tracks import align_people
from gtbuild.readers.multi_view.camera_files import view_photo
from gtbuild.readers.multi_view.masks import read_region
from gtbuild.readers.multi_view.search import seen_heads
from gtbuild.records import Camera, FrameSource
from gtbuild.shards.schema import MAX_STORED_VIEWS, Counted, Entry, Record, Tally


@dataclass(frozen=True)
class ViewSettings:
    """The options, with the manifest's defaults filled in. Sizes are in pixels of the working `shape_hw`."""

    dataset: str
    stride: int
    fit: str
    labels_only: bool
    shape_hw: tuple[int, int]
    head_size_px: float
    sigma_px: float
    views_per_sample: int | None
    draws_per_frame: dict[str, int]


def build_frame(
    frame: FrameSource, cameras: Sequence[Camera], manifest: Manifest, settings: ViewSettings
) -> Entry:
    """`cameras` are all of the scene's; the frame says which of them are its views."""
    shape_hw = settings.shape_hw
    views = seen_heads(frame, cameras, manifest, shape_hw)
    points_xy = [view.points_xy for view in views]
    person_ids = [np.asarray(view.person_ids) for view in views]
    records = {}
    for view, number in enumerate(frame.cameras):
        camera = cameras[number]
        image = _encoded(frame, view, camera, shape_hw) if frame.image_files else b""
        records[f"view{view}"] = {
            "image": np.frombuffer(image, np.uint8),
            "points_xy": points_xy[view],
            "person_ids": person_ids[view],
            "density": _density(points_xy[view], camera, settings),
        }

    people, heads = align_people(points_xy, person_ids, shape_hw)
    tally = {Counted.HEADS: sum(map(len, points_xy))}
    if not settings.views_per_sample and len(views) <= MAX_STORED_VIEWS:
        pairs: Record = matching_maps(points_xy, person_ids, shape_hw, settings.stride, settings.head_size_px)
        if settings.fit == "frame":
            pairs |= fit_frame(heads, shape_hw)
            tally |= pair_tally(pairs, shape_hw)
        records["pairs"] = pairs
    count = len(people) if frame.official_count is None else frame.official_count
    tally[Counted.COUNT_DIFFERS] = int(count != len(people))
    return Entry({"count": count, "cameras": frame.cameras, "tally": tally}, records)


def pair_tally(pairs: Record, shape_hw: tuple[int, int]) -> Tally:
    """How many ordered pairs of different views have each status, and how many fit poorly."""
    different_views = ~np.eye(pairs["status"].shape[-1], dtype=bool)
    status = pairs["status"][..., different_views]
    tally = {Counted.of_pairs(kind.name): int((status == kind).sum()) for kind in Status}
    tally[Counted.POOR_FITS] = int((pairs["residuals_px"] > POOR_FIT * shape_hw[1]).sum())
    return tally


def _density(points_xy: np.ndarray, camera: Camera, settings: ViewSettings) -> np.ndarray:
    region = read_region(camera, settings.shape_hw, settings.stride)
    if not region:
        return density_map(points_xy, settings.sigma_px, settings.shape_hw, settings.stride)
    _mask, coverage = region
    return region_density_map(points_xy, settings.sigma_px, settings.shape_hw, settings.stride, coverage)


def _encoded(frame: FrameSource, view: int, camera: Camera, shape_hw: tuple[int, int]) -> bytes:
    photo = view_photo(frame, view)
    if photo.original_shape_hw != camera.shape_hw:
        height, width = photo.original_shape_hw
        label_height, label_width = camera.shape_hw
        raise GtbuildError(
            f"{photo.name}: is {width} x {height}, but its labels are for {label_width} x {label_height}. "
            "Use the original photos; if the labels were resized too, set photo_size in a manifest"
        )
    photo.shape_hw = shape_hw
    photo.grey_thumbnail(1)  # Decoding finds a truncated file, which could otherwise be stored as it is.
    return photo.encoded()
