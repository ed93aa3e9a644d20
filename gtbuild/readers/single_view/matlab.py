"""MATLAB files of any version: UCF-QNRF, UCF_CC_50, NWPU-Crowd and ShanghaiTech."""

import numpy as np
from pymatreader import read_mat

from gtbuild.errors import GtbuildError
from gtbuild.points import as_points
from gtbuild.readers.label_file import read_bytes
from gtbuild.readers.single_view.matlab_check import check_matlab
from gtbuild.records import Labels


def read_matlab(path: str) -> Labels:
    check_matlab(read_bytes(path))
    variables = read_mat(path)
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
    return Labels(as_points([] if points is None else points))
