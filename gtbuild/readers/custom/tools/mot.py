"""MOTChallenge's text files: a row `frame, id, left, top, width, height, ...` for each person in each frame.

Ground truth has nine columns, of which the seventh is 0 for rows that are to be ignored and the eighth is a
class. Trackers write ten columns, or stop after six or seven.
"""

from collections.abc import Mapping

import numpy as np

from gtbuild.readers.custom.marks import Categories, LabelFile
from gtbuild.readers.custom.tables.cells import Sheet
from gtbuild.readers.custom.tables.layout import Layout
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.custom.tables.photo_rows import marks_by_photo
from gtbuild.readers.custom.tables.table import Table

_ROLES = {"frame": 0, "person": 1, "left": 2, "top": 3, "width": 4, "height": 5}
_FLAG_COLUMN = 6
_CLASS_COLUMN = 7
_GROUND_TRUTH_COLUMNS = 9
_MOST_COLUMNS = 10
_NO_ID = -1
_LEAST_UNIQUE_SHARE = 0.9
_CLASSES = {
    1: "pedestrian",
    2: "person on vehicle",
    3: "car",
    4: "bicycle",
    5: "motorbike",
    6: "other vehicle",
    7: "static person",
    8: "distractor",
    9: "occluder",
    10: "occluder on the ground",
    11: "full occluder",
    12: "reflection",
    13: "crowd",
}


def is_mot(layout: Layout) -> bool:
    """Whether a table has no header, only numbers, and rows of a frame, an id and a box."""
    columns = [cells for cells in layout.columns if any(cells)]
    if layout.header or not len(_ROLES) <= len(columns) <= _MOST_COLUMNS:
        return False
    rows = np.array([[as_number(cell) for cell in cells] for cells in columns], float).T
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[(rows[:, :2] % 1 == 0).all(axis=1) & (rows[:, 4:6] > 0).all(axis=1)]
    # A few broken rows do not make it another format. They are refused by number when it is read.
    if len(rows) <= len(columns[0]) / 2:
        return False
    frames, ids = rows[rows[:, 1] != _NO_ID, :2].T
    once_in_a_frame = len(set(zip(frames, ids, strict=True))) >= _LEAST_UNIQUE_SHARE * len(ids)
    # Ids come back in other frames, or count people. The x of a head in a numbered photo does neither.
    are_few = len(set(ids)) <= len(ids) / 2 or ids.max() <= len(ids)
    return bool(once_in_a_frame and (are_few or len(columns) >= _GROUND_TRUTH_COLUMNS))


def read_mot(sheet: Sheet, layout: Layout, class_names: Mapping[int, str]) -> LabelFile:
    """`class_names` are those of a `labels.txt` beside the file, counted from 0, as CVAT writes it."""
    width = sum(map(any, layout.columns))
    layout.roles = dict(_ROLES)
    if width > _FLAG_COLUMN:
        layout.roles["ignore"] = _FLAG_COLUMN
    if _CLASS_COLUMN < width <= _GROUND_TRUTH_COLUMNS:
        layout.roles["class"] = _CLASS_COLUMN
    table = Table(sheet, layout)
    flags = table.text("ignore")
    table.texts["ignore"] = Categories([str(as_number(flag) == 0) for flag in flags.values], flags.codes)
    names = {number + 1: name for number, name in class_names.items()} or _CLASSES
    classes = table.text("class")
    named = [names.get(int(as_number(number) or 0), number) for number in classes.values]
    table.texts["class"] = Categories(named, classes.codes)
    photos = marks_by_photo(table)
    first_frame = 0 if any(marks.frame == 0 for marks in photos) else 1
    return LabelFile("mot", photos, left_out=table.left_out, first_frame=first_frame)
