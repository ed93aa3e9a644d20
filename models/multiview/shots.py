"""A user's photos of one moment, as the views of a run: at its size, and each with a camera's maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.images import load_photo, resize
from gtbuild.limits import MAX_VIEWS
from gtbuild_models.density_network import PAD_RGB
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.views import CameraMaps, region_cells, unknown_camera
from gtbuild_models.predict import SAME_PROPORTIONS, check_proportions

UNKNOWN = "unknown"


class Shot(NamedTuple):
    path: Path | str
    rgb: np.ndarray
    camera_name: str
    camera: CameraMaps


def open_shots(
    paths: Sequence[Path | str],
    cameras: KnownCameras,
    shape_hw: tuple[int, int],
    names: Sequence[str],
    masks: Sequence[np.ndarray],
) -> list[Shot]:
    if not 1 <= len(paths) <= MAX_VIEWS:
        raise GtbuildError(f"A scene has 1 to {MAX_VIEWS} photos, one for each camera, not {len(paths)}.")
    if len(names) not in (0, len(paths)) or len(masks) not in (0, 1, len(paths)):
        raise GtbuildError(f"Give --camera and --roi once for each of the {len(paths)} photos, in order.")
    if strangers := sorted(set(names) - {UNKNOWN, *cameras.names}):
        choices = some_of([UNKNOWN, *cameras.names], 20)
        raise GtbuildError(f"This run has no camera {strangers[0]!r}. Choose from: {choices}.")
    shots = []
    for place, path in enumerate(paths):
        rgb, filled_hw = _fitted(path, shape_hw)
        name = names[place] if names else cameras.recognise(rgb) or UNKNOWN
        if name != UNKNOWN and filled_hw != shape_hw:
            raise GtbuildError(
                f"{path}: has other proportions than camera {name}'s pictures. "
                f"Give the whole picture, or --camera {UNKNOWN}."
            )
        camera = unknown_camera(shape_hw) if name == UNKNOWN else cameras[name]
        mask = masks[place % len(masks)] if masks and (len(masks) == len(paths) or name == UNKNOWN) else None
        if mask is not None or name == UNKNOWN:
            camera = camera._replace(region=_region(path, mask, filled_hw, shape_hw))
        shots.append(Shot(path, rgb, name, camera))
    if len(masks) == 1 < len(paths) and all(shot.camera_name != UNKNOWN for shot in shots):
        raise GtbuildError("A single --roi is for unknown cameras, and all are known. Give one per photo.")
    if not names:
        _refuse_other_moments(shots)
    return shots


def _fitted(path: Path | str, shape_hw: tuple[int, int]) -> tuple[np.ndarray, tuple[int, int]]:
    """The photo at the run's size, and the part that it fills: other proportions are padded."""
    photo = load_photo(path)
    factors = np.divide(shape_hw, photo.shape_hw)
    height, width = (max(round(side * factors.min()), 1) for side in photo.shape_hw)
    photo.shape_hw = shape_hw if factors.max() / factors.min() - 1 <= SAME_PROPORTIONS else (height, width)
    rgb = photo.rgb_as_stored()
    below, right = np.subtract(shape_hw, photo.shape_hw)
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_RGB), photo.shape_hw


def _region(
    path: Path | str, mask: np.ndarray | None, filled_hw: tuple[int, int], shape_hw: tuple[int, int]
) -> np.ndarray:
    roi = np.zeros(shape_hw, bool)
    if mask is not None:
        check_proportions(path, filled_hw, mask)
    roi[: filled_hw[0], : filled_hw[1]] = mask is None or resize(mask.astype(np.float32), filled_hw) > 0.5
    if not roi.any():
        raise GtbuildError(f"{path}: nothing is left of its mask at the run's size. Paint a larger region.")
    return region_cells(roi, shape_hw)


def _refuse_other_moments(shots: Sequence[Shot]) -> None:
    first_of: dict[str, Shot] = {}
    for shot in shots:
        first = first_of.setdefault(shot.camera_name, shot)
        if shot.camera_name != UNKNOWN and not np.array_equal(shot.rgb, first.rgb):
            raise GtbuildError(
                f"{first.path} and {shot.path}: both look like camera {shot.camera_name}. Give the photos "
                "of one moment, one for each camera. If these are two cameras, name each with --camera."
            )
