"""Masks, depth maps and calibrations."""

import math
import os
from functools import lru_cache

import cv2
import h5py
import numpy as np

from gtbuild.density import cell_coverage
from gtbuild.errors import GtbuildError, blaming
from gtbuild.images import load_photo
from gtbuild.readers.label_file import check_unpacked_size, read_json, read_text
from gtbuild.records import Camera


def read_mask(camera: Camera) -> np.ndarray | None:
    """The region of interest as a bool array, at whatever size it was saved."""
    if camera.mask_file is None:
        return None
    with blaming(camera.mask_file, "a mask"):
        mask = _load_mask(camera.mask_file, os.stat(camera.mask_file).st_mtime_ns)
        height, width = camera.shape_hw
        if mask.ndim != 2 or abs(mask.shape[1] / mask.shape[0] * height / width - 1) > 0.02:
            raise GtbuildError(f"its shape {mask.shape} is not that of a {width} x {height} photo, as [y, x]")
        return mask


def read_region(
    camera: Camera, shape_hw: tuple[int, int], stride: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The region of interest at the working size, and how much of each map cell it covers."""
    if camera.mask_file is None:
        return None
    return _region(camera, shape_hw, stride, os.stat(camera.mask_file).st_mtime_ns)


@lru_cache(maxsize=64)
def _region(
    camera: Camera, shape_hw: tuple[int, int], stride: int, version: int
) -> tuple[np.ndarray, np.ndarray]:
    mask = np.asarray(read_mask(camera), np.float32)
    # Any pixel that the mask touches, so that no head that counts lies outside.
    region = cv2.resize(mask, shape_hw[::-1], interpolation=cv2.INTER_AREA) > 0
    return region, cell_coverage(region, stride)


@lru_cache(maxsize=64)
def _load_mask(path: str, version: int) -> np.ndarray:
    if path.lower().endswith(".npz"):
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as arrays:
            with arrays.zip.open("arr_0.npy") as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            check_unpacked_size(math.prod(shape) * dtype.itemsize)
            mask = arrays["arr_0"].squeeze() != 0
    else:
        grey = load_photo(path).rgb.max(axis=2)
        mask = grey > grey.max() // 2
    if not mask.any():
        raise GtbuildError("is zero everywhere, so nobody would be seen; make the region that counts nonzero")
    return mask


def read_depth(path: str) -> np.ndarray:
    with blaming(path, "a depth map"), open(path, "rb") as raw, h5py.File(raw) as file:
        check_unpacked_size(file["depthMap"].nbytes)
        depth = np.asarray(file["depthMap"], np.float32).squeeze()
        if depth.ndim != 2:
            raise GtbuildError(f"`depthMap` has shape {depth.shape}, not (height, width)")
        return depth


def read_calibration(files: tuple[str, ...], name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return K, R and t, from one JSON file of all cameras or from a camera's two OpenCV XML files."""
    if len(files) == 1:
        with blaming(files[0], "a calibration with K, R and t for each view"):
            camera = read_json(files[0])[name]
            return _finite(camera["K"], (3, 3)), _finite(camera["R"], (3, 3)), _finite(camera["t"], (3,))
    rotation = cv2.Rodrigues(_xml_numbers(files[1], "rvec", (3,)))[0]
    return _xml_numbers(files[0], "camera_matrix", (3, 3)), rotation, _xml_numbers(files[1], "tvec", (3,))


def _xml_numbers(path: str, key: str, shape: tuple[int, ...]) -> np.ndarray:
    with blaming(path, f"an OpenCV calibration with `{key}`"):
        storage = cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        node = storage.getNode(key)
        return _finite([node.at(i).real() for i in range(node.size())] if node.isSeq() else node.mat(), shape)


def _finite(values: object, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray_chkfinite(np.array(values, float).reshape(shape))
