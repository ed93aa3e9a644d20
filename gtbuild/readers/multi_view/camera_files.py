"""A camera's pictures, depth map and calibration."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import h5py
import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.images import Photo, encode, load_photo, open_photo
from gtbuild.readers.label_file import check_unpacked_size, read_json, read_text
from gtbuild.records import FrameSource

if TYPE_CHECKING:
    from gtbuild.video import Video

_OPEN_VIDEOS = 32


def view_photo(frame: FrameSource, view: int) -> Photo:
    """The picture of one view of a frame, from its own file or from the camera's video."""
    path = frame.image_files[view]
    if frame.video_frame is None:
        return load_photo(path)
    rgb = open_video(path).frame(frame.video_frame).rgb
    return open_photo(encode(rgb), f"{path}, frame {frame.name}")


def open_video(path: str) -> Video:
    """Videos stay open, so that the next frame is found without going back to a key frame."""
    return _open_video(path, os.stat(path).st_mtime_ns, os.getpid())


@lru_cache(maxsize=_OPEN_VIDEOS)
def _open_video(path: str, modified_ns: int, process: int) -> Video:
    """The last two arguments are keys: a changed file, and a forked worker, must open it again."""
    from gtbuild.video import Video  # Most builds have no video, and need not load FFmpeg.

    return Video(path)


def read_depth(path: str) -> np.ndarray:
    """CVCS's depth map, (H, W) float32, at whatever size it was saved."""
    with blaming(path, "a depth map"), open(path, "rb") as raw, h5py.File(raw) as file:
        check_unpacked_size(file["depthMap"].nbytes)
        depth = np.asarray(file["depthMap"], np.float32).squeeze()
        if depth.ndim != 2:
            raise GtbuildError(f"`depthMap` has shape {depth.shape}, not (height, width)")
        return depth


def read_calibration(files: tuple[str, ...], name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """K (3, 3), R (3, 3) and t (3,), from one JSON file of all cameras or a camera's two OpenCV XML files."""
    if len(files) == 1:
        with blaming(files[0], "a calibration with K, R and t for each view"):
            camera = read_json(files[0])[name]
            return _finite(camera["K"], (3, 3)), _finite(camera["R"], (3, 3)), _finite(camera["t"], (3,))
    intrinsic_file, extrinsic_file = files[:2]
    K = _xml_numbers(intrinsic_file, "camera_matrix", (3, 3))
    R, _ = cv2.Rodrigues(_xml_numbers(extrinsic_file, "rvec", (3,)))
    t = _xml_numbers(extrinsic_file, "tvec", (3,))
    return K, R, t


def _xml_numbers(path: str, key: str, shape: tuple[int, ...]) -> np.ndarray:
    with blaming(path, f"an OpenCV calibration with `{key}`"):
        storage = cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        node = storage.getNode(key)
        if node.isSeq():
            return _finite([node.at(i).real() for i in range(node.size())], shape)
        return _finite(node.mat(), shape)


def _finite(values: object, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray_chkfinite(np.array(values, float).reshape(shape))
