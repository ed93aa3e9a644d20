"""The one form that a user's multi-view labels are read into."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gtbuild.files import natural_key
from gtbuild.readers.custom.classes import HeadRule
from gtbuild.readers.custom.marks import folded
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.label_file import box_sizes
from gtbuild.readers.multi_view.scene_search import unpadded
from gtbuild.records import NO_HEADS, Labels

Pictures = dict[tuple[str, str], str]  # Photos' names, by frame and view.
_LARGEST_EXACT_FLOAT = 2**53


@dataclass
class Recording:
    """What several cameras saw. It has photos, or videos, or neither."""

    views: list[str]
    heads: dict[str, dict[str, Labels]]  # By frame and view. A view that has no rows in a frame is missing.
    photos: Pictures = field(default_factory=dict)
    videos: dict[str, str] = field(default_factory=dict)  # Paths, by view.
    video_frames: dict[str, int] = field(default_factory=dict)  # By frame: its place in the videos, from 0.
    splits: dict[str, str] = field(default_factory=dict)  # By frame, where the labels state one.
    shapes_hw: dict[str, tuple[int, int]] = field(default_factory=dict)  # By view, where the labels state it.


def name_key(name: str) -> str:
    """One spelling for the name of a frame, a view or a person."""
    return unpadded(folded(name))


def person_numbers(names: Sequence[str]) -> np.ndarray:
    """An id for each name. Whole numbers stay as they are; otherwise people are numbered in name order."""
    keys = [name_key(name) for name in names]
    people = sorted(set(keys) - {""}, key=natural_key)
    numbers = np.array([as_number(person) for person in people], float)
    are_whole = ((numbers % 1 == 0) & (np.abs(numbers) < _LARGEST_EXACT_FLOAT)).all()
    id_of = dict(zip(people, numbers if are_whole else range(len(people)), strict=True))
    return np.array([id_of.get(key, 0) for key in keys], np.int64)


def view_labels(points_xy: np.ndarray, sides_wh: np.ndarray, person_ids: np.ndarray) -> Labels:
    """The heads of one view of one frame. Their sizes count only if every head has a box."""
    if not len(points_xy):
        return NO_HEADS
    sizes = box_sizes(sides_wh)
    return Labels(points_xy, sizes if sizes.all() else None, person_ids)


def describe_rows(rule: HeadRule, left_out: Counter[str]) -> list[str]:
    """For the summary: how rows became heads, and which did not."""
    remarks = []
    if rule.people:
        remarks.append("Boxes: whole people. A head is at its keypoints, or else near the top of its box")
    not_counted = sorted((left_out + rule.left_out).items())
    return remarks + [f"Not counted: {count:,} {reason}" for reason, count in not_counted]
