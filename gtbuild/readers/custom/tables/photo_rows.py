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
from gtbuild.readers.custom.tables.table import Table, read_table

_PHOTOS_TO_MEASURE = 40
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
    if "image" in layout.roles and photos.names_repeat:
        unnamed.find_folder_column(layout, lambda cell: as_number(cell) is None and photos.is_folder(cell))
    if own_photo:
        layout.roles.pop("frame", None)
    if not for_one_photo and not {"image", "frame"} & layout.roles.keys():
        raise NotLabelsError("has no column that names the photos, and is not named after one")
    if not has_shape(layout.roles):
        _find_coordinates(layout, photo_sizes(layout, photos, path))
    elif not has_shape(told) and "width" in layout.roles:
        unnamed.settle_width_and_height(layout, photo_sizes(layout, photos, path))
    table = read_table(sheet, layout)
    found = marks_by_photo(table, may_lack_name=for_one_photo)
    one_photo = for_one_photo and all(
        entry.frame is None and (not entry.photo or photos.named(entry.photo, path) == own_photo)
        for entry in found
    )
    if one_photo and not found:
        found = [marks(None, [])]
    return LabelFile("table", found, one_photo, layout.reading(), table.left_out)


def _find_coordinates(layout: Layout, sizes_wh: np.ndarray) -> None:
    try:
        unnamed.find_coordinates(layout, sizes_wh)
    except GtbuildError:
        names = layout.cells("image")
        if names and len(names) == len(set(names)):  # Such as counts, or the weather.
            message = "has one row for each photo and no x and y; if those are heads, give --columns"
            raise NotLabelsError(message) from None
        raise


def photo_sizes(layout: Layout, photos: Photos, path: str) -> np.ndarray:
    """(rows, 2) width and height of the photo of each sampled row, or NaN past the first few photos."""
    names = layout.cells("image") or [""] * len(layout.columns[0] if layout.columns else ())
    size_of = {}
    for name in list(dict.fromkeys(names))[:_PHOTOS_TO_MEASURE]:
        photo = photos.named(name, path) if name else photos.of_file(path)
        if not name and "frame" in layout.roles:  # The frames of a video have one size.
            photo = next(iter(photos.names), None)
        shape_hw = photos.shape_hw(photo) if photo else None
        size_of[name] = shape_hw[::-1] if shape_hw else None
    return np.array([size_of.get(name) or (np.nan, np.nan) for name in names], float).reshape(-1, 2)


def marks_by_photo(table: Table, may_lack_name: bool = False) -> list[Marks]:
    """Group the rows by the photo that they name, or else by their frame and view."""
    roles = table.layout.roles
    name_role = "image" if "image" in roles else "frame"
    if "" in table.text(name_role).values and not may_lack_name:
        raise GtbuildError(f"row {table.first_rows[name_role, '']} names no photo; fill it in")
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
    return Marks(table.points_xy, table.sides_wh, kinds, classes, table.texts.get("person"))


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
