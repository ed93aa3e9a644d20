"""MATLAB files of any version: UCF-QNRF, UCF_CC_50, NWPU-Crowd, ShanghaiTech and Mall."""

from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.points import as_points
from gtbuild.readers.single_view.matlab_file import load_variables
from gtbuild.records import Labels


def read_matlab(path: str) -> Labels:
    """One photo's (N, 2) points, in pixels."""
    return Labels(points_of(load_variables(path)))


def points_of(variables: dict[str, Any]) -> np.ndarray:
    """The (N, 2) points in the file of one photo."""
    arrays = [value for value in variables.values() if isinstance(value, np.ndarray)]
    if len(arrays) > 1:  # Beside others, two lone numbers are likelier the photo's size than a head.
        arrays = [array for array in arrays if array.shape[1:] == (2,)]
    if "annPoints" in variables:
        points = variables["annPoints"]
    elif "image_info" in variables:
        info = variables["image_info"]
        points = (info[0] if isinstance(info, list) else info)["location"]
    elif len(arrays) == 1:
        points = arrays[0]
    else:
        raise GtbuildError("has no `annPoints`, no `image_info`, and not exactly one N x 2 array")
    return as_points([] if points is None else points)


def frames_of(variables: dict[str, Any]) -> list[np.ndarray] | None:
    """The (N, 2) points of each frame, where a cell array `frame` holds a struct with `loc` for each."""
    frames = variables.get("frame")
    if isinstance(frames, dict):  # A cell array of one.
        frames = [frames]
    if not isinstance(frames, list) or not all(
        isinstance(frame, dict) and "loc" in frame for frame in frames
    ):
        return None
    return [as_points([] if frame["loc"] is None else frame["loc"]) for frame in frames]
