"""Arrays of points in MATLAB and NumPy files."""

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.points import check_head_count
from gtbuild.readers.custom.marks import LabelFile, NotLabelsError, point_marks
from gtbuild.readers.label_file import check_size
from gtbuild.readers.single_view.matlab import frames_of, points_of
from gtbuild.readers.single_view.matlab_file import load_variables

_MOST_COLUMNS = 16  # A wider array is a picture or a map.


def read_mat(path: str, for_one_photo: bool) -> LabelFile:
    """One photo's points, or those of all frames of a video as the Mall data set stores them."""
    try:
        variables = load_variables(path)
    except GtbuildError as error:
        raise (error if for_one_photo else NotLabelsError(str(error))) from None
    frames = frames_of(variables)
    if frames is not None:
        photos = [point_marks(points_xy, frame=number) for number, points_xy in enumerate(frames, 1)]
        return LabelFile("mat", photos, first_frame=1)
    if not for_one_photo:
        raise NotLabelsError("is not named after any photo")
    return LabelFile("mat", [point_marks(points_of(variables))], one_photo=True)


def load_npy(path: str) -> np.ndarray:
    """Return a float array of shape (N, columns)."""
    check_size(path)
    # Mapping refuses pickles, and a header that claims more than the file holds.
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "fiu":
        raise GtbuildError(f"holds {array.dtype.name}, not plain numbers")
    if not array.size or array.shape == (2,):
        return np.array(array, float).reshape(-1, 2)
    if array.ndim != 2 or array.shape[1] > _MOST_COLUMNS:
        raise NotLabelsError(f"has shape {array.shape}, not (N, 2); is it a density map?")
    check_head_count(len(array))
    return np.array(array, float)
