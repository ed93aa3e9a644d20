"""Regions of interest: finding each camera's mask, and reading it."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from gtbuild.density import cell_coverage
from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key, suffix_of
from gtbuild.images import load_photo
from gtbuild.photo_files import is_photo
from gtbuild.readers.label_file import check_unpacked_size
from gtbuild.readers.multi_view.camera_names import name_number, name_words
from gtbuild.records import Camera, SceneSource

_PROPORTION_TOLERANCE = 0.02  # A mask may be a rounded smaller copy of the picture.
_MAX_GREY_SHARE = 0.25  # Soft edges and JPEG leave some grey in a mask. A photo is mostly grey.
_CACHED_MASKS = 64


def list_masks(folder: Path) -> list[str]:
    """The masks directly in the folder of `--roi`."""
    if not folder.is_dir():
        raise GtbuildError(f"{folder}: is no folder; --roi takes a folder with a mask for each camera")
    paths = [path.as_posix() for path in folder.iterdir() if not path.name.startswith(".")]
    masks = [path for path in paths if is_photo(path) or suffix_of(path) == "npz"]
    if not masks:
        raise GtbuildError(f"{folder}: has no masks; save one PNG file for each camera there, named after it")
    return sorted(masks, key=natural_key)


def with_masks(scene: SceneSource, mask_files: Sequence[str]) -> SceneSource:
    """Give each camera the mask that has its name, or its photo folder's name, or else its number."""
    names = [camera.name for camera in scene.cameras]
    folders = list(names)
    for frame in scene.frames[:1]:
        for camera, path in zip(frame.cameras, frame.image_files, strict=False):
            folders[camera] = Path(path).stem if frame.video_frame is not None else Path(path).parent.name
    namings: list[tuple[list[str], Callable[[str], str]]] = [
        (names, name_words),
        (folders, name_words),
        (names, name_number),
    ]
    fewest_lacking = names
    for spellings, simplify in namings:
        keys = [simplify(spelling) for spelling in spellings]
        if len(set(keys)) < len(keys):
            continue
        masks_by_key = defaultdict(list)
        for path in mask_files:
            masks_by_key[simplify(Path(path).stem)].append(path)
        lacking = [name for name, key in zip(names, keys, strict=True) if key not in masks_by_key]
        if not lacking:
            masks = [_only_mask(masks_by_key[key]) for key in keys]
            cameras = (
                replace(camera, mask_file=mask) for camera, mask in zip(scene.cameras, masks, strict=True)
            )
            return replace(scene, cameras=tuple(cameras))
        fewest_lacking = min(fewest_lacking, lacking, key=len)
    raise GtbuildError(
        f"{Path(mask_files[0]).parent}: has no mask for camera {some_of(fewest_lacking)}, among "
        f"{some_of([Path(path).name for path in mask_files])}. Add {fewest_lacking[0]}.png; "
        "where the whole picture counts, make it all white"
    )


def _only_mask(paths: list[str]) -> str:
    if len(paths) > 1:
        raise GtbuildError(f"{paths[0]}: {paths[1]} is a mask of the same camera; keep one")
    return paths[0]


def read_mask(camera: Camera) -> np.ndarray | None:
    """The region of interest as an (H, W) bool array, at whatever size it was saved."""
    if camera.mask_file is None:
        return None
    with blaming(camera.mask_file, "a mask"):
        mask = _load_mask(camera.mask_file, os.stat(camera.mask_file).st_mtime_ns)
        if not _has_proportions(mask, camera.shape_hw):
            height, width = camera.shape_hw
            raise GtbuildError(
                f"its shape {mask.shape} is not that of a {width} x {height} photo, as [y, x]; "
                f"draw it on a picture of camera {camera.name}"
            )
        return mask


def read_region(
    camera: Camera, shape_hw: tuple[int, int], stride: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The (H, W) bool region of interest at the working size, and the (h, w) share of each cell in it."""
    if camera.mask_file is None:
        return None
    return _region(camera, shape_hw, stride, os.stat(camera.mask_file).st_mtime_ns)


def _has_proportions(mask: np.ndarray, shape_hw: tuple[int, int]) -> bool:
    if mask.ndim != 2:
        return False
    zoom_y, zoom_x = np.divide(mask.shape, shape_hw)
    return bool(abs(zoom_x / zoom_y - 1) <= _PROPORTION_TOLERANCE)


@lru_cache(maxsize=_CACHED_MASKS)
def _region(
    camera: Camera, shape_hw: tuple[int, int], stride: int, modified_ns: int
) -> tuple[np.ndarray, np.ndarray]:
    mask = np.asarray(read_mask(camera), np.float32)
    # Any pixel that the mask touches, so that no head that counts lies outside.
    region = cv2.resize(mask, shape_hw[::-1], interpolation=cv2.INTER_AREA) > 0
    return region, cell_coverage(region, stride)


@lru_cache(maxsize=_CACHED_MASKS)
def _load_mask(path: str, modified_ns: int) -> np.ndarray:
    """The time is part of the cache's key, so that a changed file is read again."""
    mask = _load_array(path) if suffix_of(path) == "npz" else _load_picture(path)
    if not mask.any():
        raise GtbuildError("is zero everywhere, so nobody would be seen; make the region that counts white")
    return mask


def _load_array(path: str) -> np.ndarray:
    with open(path, "rb") as file, np.load(file, allow_pickle=False) as arrays:
        with arrays.zip.open("arr_0.npy") as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        check_unpacked_size(math.prod(shape) * dtype.itemsize)
        return arrays["arr_0"].squeeze() != 0


def _load_picture(path: str) -> np.ndarray:
    brightness = load_photo(path).rgb.max(axis=2)
    with Image.open(path) as image:
        if image.has_transparency_data:  # A region painted on an empty layer.
            alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))[..., 3]
            brightness = np.where(alpha > alpha.max() // 2, brightness, 0)
    brightest = int(brightness.max())
    is_grey = (brightness > brightest / 5) & (brightness < brightest * 4 / 5)
    if is_grey.mean() > _MAX_GREY_SHARE:
        raise GtbuildError(
            "has many shades, like a photo; make the region that counts white, and the rest black"
        )
    return brightness > brightest // 2
