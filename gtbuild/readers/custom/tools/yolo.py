"""YOLO: a text file for each photo. A row is a class number and then fractions of the picture.

The fractions are a box (centre x, centre y, width, height), a box and its keypoints, or the corners of a
polygon. An oriented box is a polygon of four corners.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import Classed, LabelFile, Mark, marks, polygon, with_keypoints

_BOX_NUMBERS = 4
_LARGEST_FRACTION = 2  # Boxes may reach past the picture's edge. Larger numbers are pixels.
_VISIBILITIES = (0, 1, 2)


@dataclass(frozen=True)
class YoloProject:
    """What `data.yaml`, or a plain list of classes, says about the label files near it."""

    names: Mapping[int, str] = field(default_factory=dict)  # Of the classes.
    keypoint_shape: tuple[int, int] | None = None  # How many keypoints, and how many numbers for each.
    keypoint_names: Mapping[int, Sequence[str]] = field(default_factory=dict)  # For each class.


def project_of(settings: Mapping[str, Any]) -> YoloProject:
    """From the keys of a `data.yaml`."""
    names = settings.get("names") or []
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    names = {int(number): str(name) for number, name in numbered}
    if not settings.get("kpt_shape"):
        return YoloProject(names)
    count, numbers_each = map(int, settings["kpt_shape"])
    if count < 1 or numbers_each not in (2, 3):
        raise GtbuildError("its kpt_shape is not [number of keypoints, 2 or 3]; correct it")
    keypoint_names = settings.get("kpt_names") or {}
    if not isinstance(keypoint_names, dict):
        keypoint_names = dict.fromkeys(names or [0], keypoint_names)
    return YoloProject(names, (count, numbers_each), keypoint_names)


def is_yolo(text: str) -> bool:
    """Whether the first row is a whole number and then at least four fractions."""
    row = next((line for line in text.splitlines() if line.strip() and not line.startswith("#")), "")
    try:
        class_number, *numbers = _numbers(row)
    except ValueError:
        return False
    fractions = numbers[:_BOX_NUMBERS]
    in_range = all(-0.5 < number < 1.5 for number in fractions)
    return class_number.is_integer() and len(fractions) == _BOX_NUMBERS and in_range


def read_yolo(text: str, project: YoloProject) -> LabelFile:
    """One photo's marks, in fractions of the picture."""
    file = LabelFile("yolo", [], one_photo=True)
    classed: list[Classed] = []
    for row_number, line in enumerate(text.splitlines(), 1):
        if line.startswith("#"):
            file.left_out["comment rows"] += 1
        elif line.strip():
            try:
                classed.append(_row(line, project))
            except ValueError as error:
                cause = error if isinstance(error, GtbuildError) else "is not a class number and then numbers"
                raise GtbuildError(f"row {row_number} {cause}; fix or remove it") from None
    file.photos.append(marks(None, classed, relative=True))
    return file


def _numbers(line: str) -> list[float]:
    if "," not in line:
        return list(map(float, line.split()))
    has_decimal_commas = "." not in line and len(line.split()) > 1
    return list(map(float, line.replace(",", "." if has_decimal_commas else " ").split()))


def _row(line: str, project: YoloProject) -> Classed:
    class_number, *numbers = _numbers(line)
    if not class_number.is_integer() or len(numbers) < _BOX_NUMBERS:
        raise GtbuildError("is not `class x y width height`, nor a polygon")
    _check_fractions(numbers[:_BOX_NUMBERS])
    name = project.names.get(int(class_number), int(class_number))
    box = Mark(numbers[0], numbers[1], abs(numbers[2]), abs(numbers[3]))
    rest = numbers[_BOX_NUMBERS:]
    if not rest:
        return name, box
    shape = project.keypoint_shape or _evident_keypoint_shape(rest)
    if shape:
        keypoints = _keypoints(rest, shape)
        return name, with_keypoints(box, keypoints, project.keypoint_names.get(int(class_number), ()))
    is_tracked = len(rest) == 2 and rest[1] >= 1 and rest[1].is_integer() and _is_stray(numbers, box)
    if len(rest) == 1 or is_tracked:  # Detectors add their confidence, and trackers an id.
        return name, box
    return name, _polygon(numbers, box)


def _check_fractions(numbers: Sequence[float]) -> None:
    if not max(map(abs, numbers)) < _LARGEST_FRACTION:
        raise GtbuildError("has coordinates that are not fractions of the photo")


def _evident_keypoint_shape(rest: Sequence[float]) -> tuple[int, int] | None:
    """Without `data.yaml`, keypoints still show by their visibilities: every third number is 0, 1 or 2."""
    if rest and len(rest) % 3 == 0 and all(number in _VISIBILITIES for number in rest[2::3]):
        on_the_edge = len(rest) % 2 == 0 and 2 not in rest[2::3] and any(rest)  # As polygons' corners can be.
        return None if on_the_edge else (len(rest) // 3, 3)
    return None


def _keypoints(rest: Sequence[float], shape: tuple[int, int]) -> list[list[float]]:
    """Rows of x, y and visibility."""
    if len(rest) - math.prod(shape) not in (0, 1):  # One more is a detector's confidence.
        raise GtbuildError(f"does not hold a box and the keypoints of kpt_shape {list(shape)}")
    rows = np.reshape(rest[: math.prod(shape)], shape)
    _check_fractions(rows[:, :2].ravel().tolist())
    labelled = (rows[:, :2] > 0).any(axis=1)  # Tools put the others at (0, 0), or at (-1, -1).
    if shape[1] == 3:
        labelled &= rows[:, 2] > 0
    return np.column_stack([rows[:, :2], labelled]).tolist()


def _is_stray(numbers: Sequence[float], box: Mark) -> bool:
    """Whether numbers 3 and 4 are far from the first two, as a size is and a next corner is not."""
    return abs(numbers[2] - box.x) > box.width / 2 or abs(numbers[3] - box.y) > box.height / 2


def _polygon(numbers: Sequence[float], as_box: Mark) -> Mark:
    corners = np.reshape(numbers[: len(numbers) // 2 * 2], (-1, 2))  # One more is a detector's confidence.
    _check_fractions(corners.ravel().tolist())
    later = corners[2:][corners[2:].any(axis=1)]
    in_the_box = (np.abs(later - (as_box.x, as_box.y)) <= (as_box.width / 2, as_box.height / 2)).all()
    if len(numbers) == _BOX_NUMBERS + 3 or (in_the_box and _is_stray(numbers, as_box)):
        raise GtbuildError("looks like a box with keypoints, which needs a data.yaml with its kpt_shape")
    mark = polygon(corners)
    is_oriented_box = len(corners) == 4 and np.allclose(
        corners[0] + corners[2], corners[1] + corners[3], atol=1e-4
    )
    if not is_oriented_box or not mark.width * mark.height:
        return mark
    # The upright box around a turned one is larger than it. Shrink it to the turned box's area.
    area = abs(np.linalg.det(corners[[1, 3]] - corners[0]))
    shrink = math.sqrt(area / (mark.width * mark.height))
    return mark._replace(width=mark.width * shrink, height=mark.height * shrink)
