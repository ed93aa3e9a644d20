"""NWPU-Crowd: JSON with points and boxes, or MATLAB files with points alone."""

import numpy as np

from gtbuild.points import as_points
from gtbuild.readers.label_file import box_sizes, read_json
from gtbuild.readers.single_view.matlab import read_matlab
from gtbuild.records import Labels


def read_nwpu(path: str) -> Labels:
    """One photo's (N, 2) points, and (N,) box sizes where it has them, in pixels."""
    if path.lower().endswith(".mat"):
        return read_matlab(path)
    content = read_json(path)
    points = as_points(content["points"])
    corners = np.array(content.get("boxes", []), float).reshape(-1, 4)
    if len(corners) != len(points):  # Boxes belong to points by their order alone.
        return Labels(points)
    return Labels(points, box_sizes(corners[:, 2:] - corners[:, :2]))
