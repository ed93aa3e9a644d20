"""The one shape that every labelling tool's file is read into."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_PIXELS
from gtbuild.points import as_points, check_head_count

Mark = tuple[float, float, float, float]  # Centre x, centre y, width, height. A point has no width.
# A mask, a line or a crowd region. It is refused only if its class counts.
NOT_A_HEAD: Mark = (0.0, 0.0, -np.inf, -np.inf)


class NotLabelsError(GtbuildError):
    """The file is something else, such as a readme, and not a broken label file."""


@dataclass
class Marks:
    """What one file says about one photo."""

    photo: str | None  # As the file names it.
    boxes: np.ndarray  # Rows of `Mark`.
    classes: Sequence[str]
    size_wh: tuple[float, float] | None = None  # Of the picture that was labelled.
    relative: bool = False  # In fractions of the picture.
    split: str | None = None
    # Tools list every photo of a project, labelled or not, so no marks need not mean nobody.
    may_be_unlabelled: bool = False


@dataclass
class LabelFile:
    format: str
    photos: list[Marks]
    one_photo: bool = False  # The format has a file for each photo, named after it.
    columns: dict[str, str] = field(default_factory=dict)  # How a table was understood.


def marks(photo: str | None, classed: Iterable[tuple[object, Mark]], **details: Any) -> Marks:
    pairs = list(classed)
    check_head_count(len(pairs))
    boxes = np.array([mark for _, mark in pairs], float).reshape(len(pairs), 4)
    return Marks(None if photo is None else str(photo), boxes, [str(name) for name, _ in pairs], **details)


def point(x: Any, y: Any) -> Mark:
    return float(x), float(y), 0.0, 0.0


def box(left: Any, top: Any, width: Any, height: Any) -> Mark:
    left, top, width, height = map(float, (left, top, width, height))
    return left + width / 2, top + height / 2, abs(width), abs(height)


def ellipse(x: Any, y: Any, radius_x: Any, radius_y: Any) -> Mark:
    return float(x), float(y), 2 * abs(float(radius_x)), 2 * abs(float(radius_y))


def bounds(corners_xy: Any) -> Mark:
    if len(corners_xy) == 2:  # Most are, and NumPy would take ten times as long.
        (left, top), (right, bottom) = corners_xy
        return box(left, top, float(right) - float(left), float(bottom) - float(top))
    corners = as_points(corners_xy)
    return box(*corners.min(axis=0), *np.ptp(corners, axis=0))


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Tools write 0, or nothing, for a size that they do not know."""
    size = float(width or 0), float(height or 0)
    if not all(side == 0 or 1 <= abs(side) <= MAX_PIXELS for side in size):
        raise GtbuildError(f"states a picture size of {size[0]:g} x {size[1]:g}; correct or remove it")
    return size if min(size) > 0 else None


def folded(name: str) -> str:
    """One spelling for names that differ in letter case, in kinds of space, or in how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").casefold().split())


def as_option(columns: dict[str, str]) -> str:
    """How a table was understood, for the summary."""
    pairs = ",".join(f"{role}={column}" for role, column in columns.items())
    return f", read as --columns {pairs}" if pairs else ""
