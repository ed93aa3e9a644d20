"""A table's rows as the marks of its photos."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import (
    IGNORE,
    KEYPOINT,
    PLAIN,
    Categories,
    LabelFile,
    Marks,
    NotLabelsError,
    is_set,
    marks,
    stated_size,
)
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.tables import unnamed
from gtbuild.readers.custom.tables.cells import Sheet
from gtbuild.readers.custom.tables.header import has_shape, plain
from gtbuild.readers.custom.tables.layout import Layout
from gtbuild.readers.custom.tables.numbers import as_number, as_whole_number
from gtbuild.readers.custom.tables.table import Table

_NOWHERE = -1  # Programs write (-1, -1) for a head that is not seen.


def read_photo_table(
    sheet: Sheet, layout: Layout, path: str, photos: Photos, told: Mapping[str, str]
) -> LabelFile:
    """A table of all photos, with a column that names them, or of the one photo that it is named after."""
    own_photo = photos.of_file(path)
    for_one_photo = own_photo is not None or photos.lies_among_own_files(path)
    if "image" not in layout.roles:
        # In a photo's own file, small whole numbers are coordinates, whatever the photos are called.
        unnamed.find_photo_column(layout, numbers_may_name=not for_one_photo and "frame" not in layout.roles)
    if "image" in layout.roles and photos.names_repeat:  # A column may name folders, whatever its own name.
        for column, cells in enumerate(layout.columns):
            words = (cell for cell in set(cells) if as_number(cell) is None)
            if column not in layout.roles.values() and any(map(photos.is_folder, words)):
                layout.roles.setdefault("view", column)
    if own_photo:
        layout.roles.pop("frame", None)
    if not for_one_photo and not layout.keys():
        raise NotLabelsError("has no column that names the photos, and is not named after one")
    if not has_shape(layout.roles):
        unnamed.find_coordinates(layout, photos, path)
    elif not has_shape(told):
        unnamed.settle_width_and_height(layout, photos, path)
    table = Table(sheet, layout)
    found = marks_by_photo(table, may_lack_name=for_one_photo)
    one_photo = for_one_photo and all(
        entry.frame is None and (not entry.photo or photos.named(entry.photo, path) == own_photo)
        for entry in found
    )
    if one_photo and not found:
        found = [marks(None, [])]
    if one_photo and own_photo and _starts_with_size(found[0], photos.shape_hw(own_photo)):
        found[0] = found[0].at(slice(1, None))
        table.left_out["rows with the photo's size"] += 1
    return LabelFile("table", found, one_photo, layout.reading(), table.left_out)


def _starts_with_size(entry: Marks, shape_hw: tuple[int, int] | None) -> bool:
    """Whether the first point is the photo's two sides. In either order, that is no place inside it."""
    return bool(shape_hw and len(entry) and sorted(entry.points_xy[0].tolist()) == sorted(shape_hw))


def marks_by_photo(table: Table, may_lack_name: bool = False) -> list[Marks]:
    """Group the rows by the photo that they name, or else by their frame and view."""
    roles = table.layout.roles
    name_role = "image" if "image" in roles else "frame"
    if "" in table.text(name_role).values and not may_lack_name:
        raise GtbuildError(f"row {table.first_row_without(name_role)} names no photo; fill it in")
    has_views = len(table.text("view").values) > 1
    whole = all_marks(table)
    texts = {role: table.text(role) for role in (name_role, "view", "split", "image_width", "image_height")}
    found = []
    for first, rows in _groups([texts[name_role], texts["view"], texts["split"]]):
        cell = {role: column.values[column.codes[first]] for role, column in texts.items()}
        entry = whole.at(rows)
        x, y = entry.points_xy.T
        is_blank = np.isnan(x) | ((x == _NOWHERE) & (y == _NOWHERE))
        if is_blank.any():
            table.left_out["rows without coordinates"] += int(is_blank.sum())
            entry = entry.at(~is_blank)
        entry.size_wh = stated_size(
            as_whole_number(cell["image_width"]), as_whole_number(cell["image_height"])
        )
        entry.split = cell["split"] or None
        entry.view = cell["view"] if has_views or name_role == "frame" else ""
        frame = as_whole_number(cell[name_role]) if name_role == "frame" else None
        if frame is not None and frame.is_integer():
            entry.frame = int(frame)
        else:
            entry.photo = cell[name_role] or None
        found.append(entry)
    return found


def all_marks(table: Table) -> Marks:
    """A mark for each row, of the class `IGNORE` where a flag says so."""
    classes = table.text("class")
    if "ignore" in table.texts:
        flags = table.texts["ignore"]
        ignored = np.array([is_set(flag) for flag in flags.values], bool)[flags.codes]
        classes = Categories([*classes.values, IGNORE], np.where(ignored, len(classes.values), classes.codes))
    names = [plain(name) for name in table.layout.header]
    names_the_head = "headx" in names and names.index("headx") == table.layout.roles.get("x")
    kinds = np.broadcast_to(np.int8(KEYPOINT if names_the_head else PLAIN), len(table.points_xy))
    tracks = table.texts.get("person")
    return Marks(table.points_xy, table.sides_wh, kinds, classes, tracks, table.texts.get("annotator"))


def _groups(columns: Sequence[Categories]) -> Iterator[tuple[int, np.ndarray | slice]]:
    """Yield the first row, and all rows, of each group that agrees in these columns."""
    keys = columns[0].codes
    for column in columns[1:]:
        if len(column.values) > 1:
            keys = keys * np.int64(len(column.values)) + column.codes
    if not len(keys):
        return
    # Most tables keep a photo's rows together. Slices then save sorting and copying.
    order = None
    if (keys[1:] < keys[:-1]).any():
        keys = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts 16-bit numbers in linear time.
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
    starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()]
    for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True):
        yield (start, slice(start, stop)) if order is None else (order[start], order[start:stop])
