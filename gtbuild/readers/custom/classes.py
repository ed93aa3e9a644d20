"""Which marks are heads: choosing classes, and telling boxes of heads from boxes of whole people."""

import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import Manifest
from gtbuild.readers.custom.marks import HEAD_PART, KEYPOINT, NO_PLACE, PLAIN, Marks, folded, words
from gtbuild.readers.label_file import check_decoded

ALL_CLASSES = "*"
HEADS_PER_BODY = 7.5  # An adult is about this many heads tall.
_TALL = 2  # Boxes whose height is more than this many times their width look like whole people.
_PHOTOS_TO_MEASURE = 200
_WORDS_FOR_A_HEAD = {"head", "heads", "face", "faces"}
_WORDS_FOR_A_PERSON = {
    *("person", "persons", "people", "pedestrian", "pedestrians", "ped", "human", "humans", "body"),
    *("man", "woman", "child", "adult", "rider", "player", "persona", "personne", "人", "行人"),
}
_IGNORE_CLASSES = {
    *("ignore", "ignored", "ignoreregion", "ignoreregions", "ignoredregion", "ignoredregions"),
    *("ignorearea", "ignorezone", "dontcare", "donotcare"),
}

# Gives the width over the height of a photo's pixels, for marks that are in fractions of the photo.
AspectOf = Callable[[Marks], float]


def holds_classes(values: Iterable[object]) -> bool:
    """Whether these are the values of a class, for a column or an attribute whose name does not say so."""
    known = _WORDS_FOR_A_HEAD | _WORDS_FOR_A_PERSON
    return any(isinstance(value, str) and value.strip().lower() in known for value in values)


@dataclass
class HeadRule:
    """How the marks of one data set become heads. `choose_heads` makes it."""

    classes: set[str]  # Those that count, folded.
    people: set[str]  # Those among them whose boxes hold whole people.
    aspect_of: AspectOf
    left_out: Counter[str] = field(default_factory=Counter)  # Marks that do not count, by reason.

    def heads(self, marks: Marks) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
        """Return which marks count, their heads' (N, 2) centres, and the heads' (N, 2) widths and heights."""
        counted = _of_classes(marks, self.classes)
        rows = slice(None) if counted.all() else np.flatnonzero(counted)  # A slice copies nothing.
        kinds = marks.kinds[rows]
        if (kinds == NO_PLACE).any():
            raise GtbuildError(
                "has a line, an open vector, a painted mask or a skeleton without a head, which marks no one "
                "place. Remove it, or give it a class of its own and choose the heads with --class"
            )
        points_xy = marks.points_xy[rows]
        sides_wh = marks.sides_wh[rows]
        if not self.people:
            return rows, points_xy, sides_wh
        is_body = _of_classes(marks, self.people)[rows] & (kinds != HEAD_PART)
        body_heights = sides_wh[:, 1]
        head_heights = body_heights / HEADS_PER_BODY
        rise = np.where(is_body & (kinds != KEYPOINT), (body_heights - head_heights) / 2, 0)
        points_xy = np.column_stack([points_xy[:, 0], points_xy[:, 1] - rise])
        squares_wh = np.column_stack([head_heights / self.aspect_of(marks), head_heights])
        return rows, points_xy, np.where(is_body[:, None], squares_wh, sides_wh)


def choose_heads(
    photos: Sequence[Marks], manifest: Manifest, aspect_of: AspectOf = lambda marks: 1.0
) -> HeadRule:
    """Apply `--class` and `--boxes` to all marks of a data set. Refuse where one is needed and missing."""
    counts = _count_classes(photos)
    ignored = {name for name in counts if "".join(words(name)) in _IGNORE_CLASSES}
    candidates = Counter({name: count for name, count in counts.items() if name not in ignored})
    classes = _choose_classes(candidates, manifest.classes)
    rule = HeadRule(classes, _classes_of_people(photos, classes, manifest.boxes, aspect_of), aspect_of)
    for name in counts.keys() - classes:
        reason = "ignore regions" if name in ignored else "labels of other classes"
        rule.left_out[reason] += counts[name]
    return rule


def _count_classes(photos: Sequence[Marks]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for marks in photos:
        per_code = np.bincount(marks.classes.codes)
        for code in np.flatnonzero(per_code):
            counts[folded(marks.classes.values[code])] += int(per_code[code])
    for name in counts:
        check_decoded(name)
    return counts


def _choose_classes(counts: Counter[str], wanted: Sequence[str]) -> set[str]:
    chosen = set(map(folded, wanted))
    if ALL_CLASSES in chosen or not counts or (not chosen and len(counts) == 1):
        return set(counts)
    listed = some_of([f"{name!r} ({count:,})" for name, count in counts.most_common()], 12)
    if not chosen:
        raise GtbuildError(
            f"the labels have several classes: {listed}. Say which are heads with --class NAME, "
            f"which may be repeated, or take all with --class '{ALL_CLASSES}'."
        )
    unknown = sorted(chosen - set(counts))
    if unknown:
        raise GtbuildError(f"no label has the class {unknown[0]!r}; the classes are {listed}")
    return chosen


def _of_classes(marks: Marks, classes: set[str]) -> np.ndarray:
    """(N,) whether each mark has one of the classes."""
    return np.array([folded(name) in classes for name in marks.classes.values], bool)[marks.classes.codes]


def _classes_of_people(
    photos: Sequence[Marks], classes: set[str], boxes: str, aspect_of: AspectOf
) -> set[str]:
    if boxes:
        not_named_heads = {name for name in classes if not set(words(name)) & _WORDS_FOR_A_HEAD}
        return (not_named_heads or classes) if boxes == "people" else set()
    boxed = [marks for marks in photos if marks.sides_wh.any()]
    people = set()
    for name, (tallness, needs_a_rule) in _measure_boxes(boxed, classes, aspect_of).items():
        name_words = {word.rstrip(string.digits) for word in words(name)}
        named_so = name_words & _WORDS_FOR_A_PERSON and not name_words & _WORDS_FOR_A_HEAD
        if not named_so and tallness <= _TALL:
            continue
        if needs_a_rule:
            why = f"their class is {name!r}" if named_so else f"they are {tallness:.1f} times as tall as wide"
            raise GtbuildError(
                f"the boxes look like whole people, since {why}. Give --boxes people to take a head near the "
                "top of each box, or --boxes heads if each box holds just a head"
            )
        people.add(name)
    return people


def _measure_boxes(
    photos: Sequence[Marks], classes: set[str], aspect_of: AspectOf
) -> dict[str, tuple[float, bool]]:
    """For each class: its boxes' median height over width, and whether some box has no head keypoint."""
    tallness = defaultdict(list)
    without_keypoint = set()
    for marks in photos:
        width, height = marks.sides_wh.T
        is_box = (width > 0) & (marks.kinds != HEAD_PART)
        for code in np.flatnonzero(np.bincount(marks.classes.codes[is_box])):
            name = folded(marks.classes.values[code])
            rows = is_box & (marks.classes.codes == code)
            if (marks.kinds[rows] == PLAIN).any():
                without_keypoint.add(name)
            if name in classes:
                tallness[name].append((marks, height[rows] / width[rows]))
    measured = {}
    for name, per_photo in tallness.items():
        sample = per_photo[:: len(per_photo) // _PHOTOS_TO_MEASURE + 1]
        ratios = np.concatenate([ratios / aspect_of(marks) for marks, ratios in sample])
        measured[name] = (float(np.median(ratios)), name in without_keypoint)
    return measured
