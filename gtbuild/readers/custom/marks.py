"""The one form that every label file is read into. A mark is one point or shape that somebody drew."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_PIXELS
from gtbuild.points import as_points, check_head_count

# The kinds of mark.
PLAIN = 0  # A point, or the centre and size of a box. The file does not say if a box holds a head or a body.
KEYPOINT = 1  # The position is that of a head. The size is that of a box, which may hold the whole body.
HEAD_PART = 2  # A box that the file states to be a person's head.
NO_PLACE = 3  # A line or a painted mask, which gives no position. It is refused if its class counts.

IGNORE = "ignore"  # The class that readers give to the regions that a file flags as not to be counted.
_IGNORE_FLAGS = ("ignore", "ignored", "iscrowd", "is_crowd")
_HEAD_WORDS = {"head", "face", "nose", "eye", "ear", "forehead", "chin"}
_COCO_KEYPOINTS = 17  # The usual skeleton, which starts with the nose, the eyes and the ears.
_COCO_HEAD_KEYPOINTS = range(5)


class NotLabelsError(GtbuildError):
    """The file is something else, such as a readme, and not a broken label file."""


class Mark(NamedTuple):
    """A centre and a size. A point has no size."""

    x: float
    y: float
    width: float = 0.0
    height: float = 0.0
    kind: int = PLAIN


NOT_A_HEAD = Mark(0.0, 0.0, kind=NO_PLACE)
Classed = tuple[object, Mark]  # The name of a class, and a mark of it.


@dataclass
class Categories:
    """A column of text that repeats a few values: row i holds `values[codes[i]]`."""

    values: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> Categories:
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(text, len(code_of)) for text in texts]
        return cls(list(code_of), np.array(codes, np.int32))

    @classmethod
    def joined(cls, parts: Sequence[Categories]) -> Categories:
        """One column after another."""
        whole = cls.of(value for part in parts for value in part.values)
        new_codes = np.split(whole.codes, np.cumsum([len(part.values) for part in parts[:-1]], dtype=int))
        codes = [new[part.codes] for new, part in zip(new_codes, parts, strict=True)]
        return cls(whole.values, np.concatenate(codes))

    def at(self, rows: np.ndarray | slice) -> Categories:
        return Categories(self.values, self.codes[rows])

    def tolist(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass
class Marks:
    """What one file says about one photo. The arrays have a row for each mark."""

    points_xy: np.ndarray  # (N, 2) centres.
    sides_wh: np.ndarray  # (N, 2), zero for points.
    kinds: np.ndarray  # (N,)
    classes: Categories
    tracks: Categories | None = None  # The id of the person, where a file follows people through frames.
    annotators: Categories | None = None  # Who made each mark, where a table says so.

    photo: str | None = None  # As the file names it.
    frame: int | None = None  # For files that number the frames of a video and name no photos.
    view: str = ""  # The camera of that frame, where a file has several.
    size_wh: tuple[float, float] | None = None  # Of the picture that was labelled.
    relative: bool = False  # In fractions of the picture, not in pixels.
    split: str | None = None
    # Tools list every photo of a project, labelled or not, so no marks need not mean nobody.
    may_be_unlabelled: bool = False

    def __len__(self) -> int:
        return len(self.points_xy)

    def at(self, rows: np.ndarray | slice) -> Marks:
        """Some of the marks."""
        return replace(
            self,
            points_xy=_rows_of(self.points_xy, rows),
            sides_wh=_rows_of(self.sides_wh, rows),
            kinds=self.kinds[rows],
            classes=self.classes.at(rows),
            tracks=self.tracks.at(rows) if self.tracks else None,
            annotators=self.annotators.at(rows) if self.annotators else None,
        )


def _rows_of(pairs: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`pairs[rows]`. For indices into a large array, `take` is several times faster."""
    if isinstance(rows, np.ndarray) and rows.dtype != bool and pairs.flags.c_contiguous:
        return pairs.take(rows, axis=0)
    return pairs[rows]


@dataclass
class LabelFile:
    """What one file says: marks for each photo or frame that it speaks of."""

    format: str
    photos: list[Marks]
    one_photo: bool = False  # The format has a file for each photo, named after it.
    columns: dict[str, str] = field(default_factory=dict)  # How a table was understood.
    left_out: Counter[str] = field(default_factory=Counter)  # Rows and shapes that are no marks, by reason.
    first_frame: int | None = None  # The number that a video format gives to a video's first frame.
    frame_count: int | None = None  # Of the whole video, where the file states it.


def marks(photo: str | None, classed: Iterable[Classed], **details: Any) -> Marks:
    """Gather one photo's marks. `details` are further fields of `Marks`."""
    pairs = list(classed)
    check_head_count(len(pairs))
    rows = np.array([number for _, mark in pairs for number in mark], float).reshape(-1, len(Mark._fields))
    classes = Categories.of(str(name) for name, _ in pairs)
    name = None if photo is None else str(photo)
    return Marks(rows[:, :2], rows[:, 2:4], rows[:, 4], classes, photo=name, **details)


def point_marks(points_xy: np.ndarray, **details: Any) -> Marks:
    """Marks of (N, 2) points that have no class."""
    zeros = np.zeros(len(points_xy), np.int32)
    return Marks(points_xy, np.zeros_like(points_xy), zeros, Categories([""], zeros), **details)


def point(x: Any, y: Any) -> Mark:
    return Mark(float(x), float(y))


def box(left: Any, top: Any, width: Any, height: Any) -> Mark:
    """A box by its top-left corner and its size."""
    width = float(width)
    height = float(height)
    return Mark(float(left) + width / 2, float(top) + height / 2, abs(width), abs(height))


def corner_box(left: Any, top: Any, right: Any, bottom: Any) -> Mark:
    """A box by two opposite corners."""
    return box(left, top, float(right) - float(left), float(bottom) - float(top))


def ellipse(x: Any, y: Any, radius_x: Any, radius_y: Any) -> Mark:
    """The box around an ellipse, by its centre and its two radii."""
    return Mark(float(x), float(y), 2 * abs(float(radius_x)), 2 * abs(float(radius_y)))


def polygon(corners_xy: Any) -> Mark:
    """The box around some corners."""
    x, y = zip(*as_points(corners_xy).tolist(), strict=True)
    return corner_box(min(x), min(y), max(x), max(y))


def head_part(mark: Mark) -> Mark:
    """Flag a box as one that the file states to be a head."""
    return mark._replace(kind=HEAD_PART)


def with_keypoints(mark: Mark, keypoints: Sequence[Sequence[float]], names: Sequence[str] = ()) -> Mark:
    """Move a mark to the mean of its head's keypoints. Rows are x, y and visibility (0: unlabelled)."""
    of_head = _head_keypoints(len(keypoints), names)
    labelled = [keypoints[index][:2] for index in of_head if keypoints[index][2] > 0]
    if not labelled:
        return mark
    x, y = (sum(values) / len(labelled) for values in zip(*labelled, strict=True))
    return Mark(x, y, mark.width, mark.height, KEYPOINT)


def _head_keypoints(count: int, names: Sequence[str]) -> Sequence[int]:
    """Which of a skeleton's keypoints lie on the head."""
    if count == 1:
        is_elsewhere = names and re.search("foot|feet|ankle|hip|body", folded(names[0]))
        return [] if is_elsewhere else [0]
    named = [index for index, name in enumerate(names) if _HEAD_WORDS & set(words(name))]
    return _COCO_HEAD_KEYPOINTS if count == _COCO_KEYPOINTS and not named else named


def join_groups(grouped: Iterable[tuple[Hashable | None, object, Mark]]) -> list[Classed]:
    """Make one mark of a box and a point that share a group and a class. The point gives the place."""
    joined: list[Classed] = []
    waiting: dict[
        tuple[Hashable, object, bool], int
    ] = {}  # Positions in `joined` of those without a partner.
    for group, name, mark in grouped:
        is_point = mark.width == 0
        partner = waiting.pop((group, name, not is_point), None)
        if partner is None:
            if group is not None and mark.kind != NO_PLACE:
                waiting[group, name, is_point] = len(joined)
            joined.append((name, mark))
        else:
            spot, extent = sorted([mark, joined[partner][1]], key=lambda one: one.width)
            joined[partner] = (name, Mark(spot.x, spot.y, extent.width, extent.height, KEYPOINT))
    return joined


def is_set(flag: object) -> bool:
    """Whether a flag is on, in any of the ways that tools write that."""
    if isinstance(flag, dict):  # VIA's check boxes.
        return any(map(is_set, flag.values()))
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes", "y", "x")


def class_or_ignore(name: object, attributes: Mapping[Any, Any]) -> object:
    """The class of a shape, or `IGNORE` if one of its attributes says that it is not to be counted."""
    for key, value in attributes.items():
        if value and str(key).lower() in _IGNORE_FLAGS and is_set(value):
            return IGNORE
    return name


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """A picture's width and height. Tools write 0, or nothing, for a size that they do not know."""
    size = (float(width or 0), float(height or 0))
    if not all(side == 0 or 1 <= abs(side) <= MAX_PIXELS for side in size):
        raise GtbuildError(f"states a picture size of {size[0]:g} x {size[1]:g}; correct or remove it")
    return size if min(size) > 0 else None


def folded(name: str) -> str:
    """One spelling for names that differ in letter case, in kinds of space, or in how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").casefold().split())


def words(name: str) -> list[str]:
    """The words of a name such as `left_eye` or `HeadTop`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def as_option(columns: dict[str, str]) -> str:
    """How a table was understood, for the summary."""
    pairs = ",".join(f"{role}={column}" for role, column in columns.items())
    return f", read as --columns {pairs}" if pairs else ""
