"""YOLO: a line `class x y width height` for each box, centred, in fractions of the picture."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.readers.custom.marks import LabelFile, marks
from gtbuild.readers.custom.numbers import as_number
from gtbuild.readers.label_file import read_text

_CLASS_LISTS = ("classes.txt", "obj.names")


def is_yolo(text: str) -> bool:
    """Going by the first line. A sixth number is a detector's confidence."""
    cells = [as_number(cell) for cell in text.lstrip().partition("\n")[0].split()]
    fractions = np.array(cells[1:], float)
    return len(cells) in (5, 6) and None not in cells and bool((np.abs(fractions - 0.5) < 0.55).all())


def read_class_lists(files: Sequence[str]) -> dict[str, list[str]]:
    """The names in each of the files that list classes."""
    lists = {}
    for path in sorted(path for path in files if os.path.basename(path).lower() in _CLASS_LISTS):
        with blaming(path, "a list of classes"):
            lists[path] = [line.strip() for line in read_text(path).splitlines()]
    return lists


def class_names(path: str, class_lists: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """From the list nearest to a label file."""
    if not class_lists:
        return []
    nearest = max(class_lists, key=lambda other: (len(os.path.commonpath([path, other])), -other.count("/")))
    return class_lists[nearest]


def read_yolo(text: str, names: Sequence[str]) -> LabelFile:
    classed = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (cells := line.replace(",", ".").split()):
            continue
        try:
            index, x, y, width, height = map(float, cells[:5] if len(cells) == 6 else cells)
            if not index.is_integer() or not all(abs(value) < 2 for value in (x, y, width, height)):
                raise ValueError
        except ValueError:
            raise GtbuildError(
                f"row {number} is not `class x y width height`, in fractions of the photo"
            ) from None
        name = names[int(index)] if 0 <= index < len(names) else int(index)
        classed.append((name, (x, y, abs(width), abs(height))))
    return LabelFile("yolo", [marks(None, classed, relative=True)], one_photo=True)
