"""Telling annotators who each labelled the same heads from annotators who shared out a photo's heads."""

from collections.abc import Mapping

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.limits import MAX_PIXELS
from gtbuild.readers.custom.marks import Marks
from gtbuild.readers.custom.photos import Photos

# Two marks are on one head if they are nearer than both of these:
_SHARE_OF_SPACING = 0.5  # Of the distance from either to its own annotator's next mark.
_SHARE_OF_PHOTO = 0.05  # Of the photo's longer side.
# Neighbours in a crowd pass that test by chance, so a few repeats are judged with those of all other photos.
_REPEATS_TO_JUDGE_A_PHOTO = 10


def refuse_repeated_heads(marks_of: Mapping[str, Marks], paths: Mapping[str, str], photos: Photos) -> None:
    """Refuse labels in which most marks of the further annotators repeat another annotator's."""
    repeats_of = {}  # By photo: a flag for each mark of the further annotators.
    for photo, marks in marks_of.items():
        annotators = marks.annotators.codes if marks.annotators else np.empty(0)
        is_shared = (annotators != annotators[:1]).any()
        # Coordinates that are not finite, or are vast, are refused later.
        shape_hw = photos.shape_hw(photo) if is_shared and (abs(marks.points_xy) < MAX_PIXELS).all() else None
        if shape_hw:
            of_each_class = [marks.classes.codes == code for code in np.unique(marks.classes.codes)]
            reach_px = _SHARE_OF_PHOTO * max(shape_hw)
            found = [_repeats(marks.points_xy[rows], annotators[rows], reach_px) for rows in of_each_class]
            repeats_of[photo] = np.concatenate(found)
    doubled = [photo for photo, repeats in repeats_of.items() if _are_mostly_set(repeats)]
    if doubled and not _are_mostly_set(np.concatenate(list(repeats_of.values()))):
        doubled = [photo for photo in doubled if repeats_of[photo].sum() >= _REPEATS_TO_JUDGE_A_PHOTO]
    if doubled:
        raise GtbuildError(
            f"{paths[doubled[0]]}: several annotators labelled the same heads of {some_of(doubled)}, which "
            "would count twice. Keep one annotator's rows for each photo. If the heads are all different, "
            "remove the column of annotators"
        )


def _are_mostly_set(flags: np.ndarray) -> bool:
    return bool(flags.sum() > len(flags) / 2)


def _repeats(points_xy: np.ndarray, annotators: np.ndarray, reach_px: float) -> np.ndarray:
    """For each of the (N, 2) marks that is not by the busiest annotator, whether another made it too."""
    from scipy.spatial import KDTree

    is_further = annotators != np.bincount(annotators).argmax()
    if not is_further.any():
        return np.empty(0, bool)
    spacing_px = np.empty(len(points_xy))
    gap_px = np.empty(len(points_xy))
    nearest = np.empty(len(points_xy), int)
    for annotator in np.unique(annotators):
        is_own = annotators == annotator
        own_xy = points_xy[is_own]
        others = np.flatnonzero(~is_own)
        spacing_px[is_own] = KDTree(own_xy).query(own_xy, k=2)[0][:, 1]  # Infinite for a single mark.
        gap_px[is_own], among_others = KDTree(points_xy[others]).query(own_xy)
        nearest[is_own] = others[among_others]
    limit_px = np.minimum(_SHARE_OF_SPACING * np.minimum(spacing_px, spacing_px[nearest]), reach_px)
    return (gap_px <= limit_px)[is_further]
