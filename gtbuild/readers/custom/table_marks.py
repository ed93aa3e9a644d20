"""A table's rows as the marks of its photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom import guess
from gtbuild.readers.custom.cells import Rows
from gtbuild.readers.custom.header import COORDINATES, has_shape, names_a_centre
from gtbuild.readers.custom.marks import LabelFile, Marks, NotLabelsError, marks, stated_size
from gtbuild.readers.custom.numbers import as_number, as_side
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.table import Table, find_table


def read_table(rows: Rows, path: str, photos: Photos, told: Mapping[str, str]) -> LabelFile:
    """A table of all photos, with a column that names them, or of the one photo that it is named after."""
    table, own_photo = find_table(rows, told), photos.of_file(path)
    if "image" not in table.roles:
        _find_photo_column(table, photos, own_photo)
    keys = list(zip(table.cells("image"), table.splits(), strict=True))
    resolved = {key: photos.named(key[0], path, key[1]) if key[0] else own_photo for key in set(keys)}
    _settle_coordinates(table, [resolved[key] for key in keys], photos, told)
    rows_of: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        if not (photo := resolved[key] or key[0]):
            raise GtbuildError(f"row {table.row_numbers[row]} names no photo; fill it in")
        rows_of[photo, key[1]].append(row)
    boxes, classes, found = table.boxes(), table.cells("class"), []
    widths, heights = table.cells("image_width"), table.cells("image_height")
    for (photo, split), numbers in rows_of.items():
        kept = np.array(numbers)[np.isfinite(boxes[numbers, 0])]
        size_wh = stated_size(as_side(widths[numbers[0]]), as_side(heights[numbers[0]]))
        found.append(Marks(photo, boxes[kept], [classes[row] for row in kept], size_wh, split=split))
    one_photo = own_photo is not None and set(resolved.values()) <= {own_photo}
    return LabelFile("table", found or [marks(None, [])] * one_photo, one_photo, table.reading())


def _find_photo_column(table: Table, photos: Photos, own_photo: str | None) -> None:
    coordinates = [at for role, at in table.roles.items() if role in COORDINATES]
    # In a photo's own file, small whole numbers are coordinates, whatever the photos are called.
    numbers = [at for at, cells in enumerate(table.columns) if own_photo and as_number(cells[0]) is not None]
    if (column := guess.photo_column(table.columns, photos, coordinates + numbers)) is not None:
        table.roles = {role: at for role, at in table.roles.items() if at != column} | {"image": column}
    elif not own_photo:
        raise NotLabelsError("has no column that names the photos, and is not named after one")


def _settle_coordinates(
    table: Table, names: Sequence[str | None], photos: Photos, told: Mapping[str, str]
) -> None:
    if has_shape(table.roles):
        if not has_shape(told):
            settle_width_and_height(table, names, photos)
    elif table.header and 2 < len(names) == len(set(names)):
        raise NotLabelsError("has one row for each photo and no x and y; if those are heads, give --columns")
    else:
        known = {role: at for role, at in table.roles.items() if role not in COORDINATES}
        table.roles = guess.guess_roles(table.columns, known, names, photos)


def settle_width_and_height(table: Table, names: Sequence[str | None], photos: Photos) -> None:
    """They may be the photo's, and beside a plain x and y they leave open where the head is."""
    roles = table.roles
    if not {"width", "height"} <= roles.keys() or not table.row_numbers:
        return
    of_photo = guess.equals_photo_side(table.cells("width"), guess.photo_sizes(names, photos)[:, 0])
    if of_photo or {"right", "bottom"} <= roles.keys():
        sides = roles.pop("width"), roles.pop("height")
        roles |= dict(zip(("image_width", "image_height"), sides, strict=True)) if of_photo else {}
    elif "left" not in roles and not names_a_centre(table.header[roles["x"]]):
        x, y, width, height = (roles[role] + 1 for role in ("x", "y", "width", "height"))
        raise GtbuildError(
            f"columns {x} and {y} could be a box's centre or its top-left corner. Settle it with --columns "
            f"x={x},y={y},width={width},height={height} or left={x},top={y},width={width},height={height}"
        )
