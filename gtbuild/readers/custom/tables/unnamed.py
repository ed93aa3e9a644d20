"""The roles that a header leaves open. They are set only where the photos allow a single reading."""

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.photo_files import is_photo
from gtbuild.points import BORDER_TOLERANCE_PX
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.tables.header import CENTRE_NAMES, COORDINATES, plain
from gtbuild.readers.custom.tables.layout import Layout
from gtbuild.readers.custom.tables.numbers import as_number, as_whole_number, count_numbers

_CELLS_TO_TRY = 40
_SIDES_TO_TRY = 10
_ROWS_TO_SWAP = 20  # With fewer rows, a fit in only one order of x and y is likelier a slip than a layout.
_STRAY_SHARE = 0.02  # Of points that may lie outside their photo, in columns that fit.
_LARGEST_HEAD_SHARE = 1 / 3  # Of a photo's side.
_CORNERS = ("left", "top", "right", "bottom")


def find_photo_column(layout: Layout, numbers_may_name: bool) -> None:
    """Give the role `image` to the column whose cells name photos, if there is one."""
    taken = [column for role, column in layout.roles.items() if role in (*COORDINATES, "frame", "view")]
    signs = {}  # By column: whether most cells have a photo's suffix, and whether most name a photo.
    for column, cells in enumerate(layout.columns):
        names = list(dict.fromkeys(filter(None, cells)))[:_CELLS_TO_TRY]
        if column not in taken and (numbers_may_name or not count_numbers(names[:1])):
            signs[column] = [
                sum(map(is_a, names)) > len(names) / 2 for is_a in (is_photo, layout.names_a_photo)
            ]
    best = [column for column in signs if any(signs[column]) and signs[column] == max(signs.values())]
    if len(best) > 1 and not signs[best[0]][0]:
        raise GtbuildError(f"columns {_listed(best)} could each name the photo; give --columns image=N")
    if best:
        layout.roles = {role: at for role, at in layout.roles.items() if at != best[0]} | {"image": best[0]}


def settle_width_and_height(layout: Layout, photos: Photos, path: str) -> None:
    """These two may be the photo's, and beside a plain x and y they leave open where the head is."""
    roles = layout.roles
    if not layout.cells("width") or not layout.cells("height"):
        return
    if _repeats(layout.cells("width"), _photo_sizes(layout, photos, path)[:, 0]) or _defy_corners(layout):
        roles |= {"image_width": roles.pop("width"), "image_height": roles.pop("height")}
    elif "left" not in roles and plain(layout.header[roles["x"]]) not in CENTRE_NAMES.format("x").split():
        x, y, width, height = (roles[role] + 1 for role in ("x", "y", "width", "height"))
        raise GtbuildError(
            f"columns {x} and {y} could be a box's centre or its top-left corner. Settle it with --columns "
            f"x={x},y={y},width={width},height={height} or left={x},top={y},width={width},height={height}"
        )


def _defy_corners(layout: Layout) -> bool:
    """Whether the widths are not those of the boxes. Then they are those of a photo that was resized."""
    rows = zip(*map(layout.cells, ("left", "right", "width")), strict=False)
    left, right, width = np.array([list(map(as_number, row)) for row in rows], float).reshape(-1, 3).T
    return len(width) > 0 and bool((width > 2 * np.abs(right - left) + 2).mean() > 0.5)


def find_coordinates(layout: Layout, photos: Photos, path: str) -> None:
    """Take the numbers that have no other meaning as coordinates, in a table without a header."""
    taken = layout.roles.values()  # A view, which follows the roles that are given below.
    free = {
        column: cells for column, cells in enumerate(layout.columns) if column not in taken and any(cells)
    }
    numeric = [column for column, cells in free.items() if _is_numeric(cells[:_CELLS_TO_TRY])]
    if len(numeric) < 2:
        raise NotLabelsError("has no two columns of numbers that could be x and y")
    texts = [column for column, cells in free.items() if column not in numeric and _may_be_classes(cells)]
    sizes_wh = _photo_sizes(layout, photos, path) if len(numeric) > 2 or layout.keys() else np.empty((0, 2))
    for role, sides in zip(("image_width", "image_height"), sizes_wh.T, strict=True):
        for column in numeric:
            if column not in taken and _repeats(free[column], sides):
                layout.roles.setdefault(role, column)
    values = {
        column: np.array(list(map(as_number, free[column])), float)
        for column in numeric
        if column not in taken
    }
    columns = [column for column in values if not _is_counter(values[column])]
    if len(columns) > 2:
        columns = [column for column in columns if not _is_score(values[column])]
    x, y = (columns[0] + 1, columns[1] + 1) if len(columns) == 2 else "NN"
    remedy = (
        f"give --columns x={x},y={y} if they are pixels. For boxes, give left=N,top=N and then "
        "width=N,height=N or right=N,bottom=N"
    )
    names = layout.cells("image")
    if names and len(names) == len(set(names)) and not photos.of_file(path):  # Such as counts.
        raise NotLabelsError(f"has one row for each photo and no x and y; if those are heads, {remedy}")
    if layout.header:  # It calls them something else, so they may be ages or scores, or y before x.
        raise GtbuildError(
            f"its header ({some_of(layout.header)[:100]}) names no x and y. Rename them, or {remedy}"
        )
    numbers = np.array([values[column] for column in columns]).T
    are_boxes = len(columns) == len(_CORNERS) and _are_corners(numbers[:, :2], numbers[:, 2:], sizes_wh)
    are_points = len(columns) == 2 and (len(numbers) < 3 or numbers.any(axis=0).all())  # Zeros are a class.
    if not (are_points or are_boxes) or len(texts) > 1:
        raise GtbuildError(
            f"it is unclear what columns {_listed(numeric + texts)} hold. Add a header, or {remedy}"
        )
    may_swap = are_points and len(names) >= _ROWS_TO_SWAP
    if may_swap and not _fits(numbers, sizes_wh) and _fits(numbers[:, ::-1], sizes_wh):
        columns.reverse()
    layout.roles |= zip(_CORNERS if are_boxes else "xy", columns, strict=True)
    if texts:
        layout.roles.setdefault("class", texts[0])


def _photo_sizes(layout: Layout, photos: Photos, path: str) -> np.ndarray:
    """(rows, 2) width and height of the photo of each sampled row, or NaN past the first few photos."""
    names = layout.cells("image") or [""] * len(layout.columns[0])
    size_of = {}
    for name in list(dict.fromkeys(names))[:_CELLS_TO_TRY]:
        photo = photos.named(name, path) if name else photos.of_file(path)
        if not name and "frame" in layout.roles:  # The frames of a video have one size.
            photo = next(iter(photos.names), None)
        size_of[name] = photos.shape_hw(photo) if photo else None
    return np.array([size_of.get(name) or (np.nan, np.nan) for name in names], float)[:, ::-1]


def _is_numeric(cells: tuple[str, ...]) -> bool:
    return count_numbers(cells) >= max(sum(map(bool, cells)) / 2, 1)


def _may_be_classes(cells: tuple[str, ...]) -> bool:
    """Words that repeat may be classes, and then not every row is a head."""
    return 1 < len(set(cells) - {""}) <= max(len(cells) // 2, 3) and not any(map(is_photo, cells))


def _are_corners(near_xy: np.ndarray, far_xy: np.ndarray, sizes_wh: np.ndarray) -> bool:
    """Far corners lie just past the near ones, and as widths they would be far too large for heads."""
    largest = sizes_wh * _LARGEST_HEAD_SHARE  # NaN where the photo is not there.
    are_close = not ((far_xy < near_xy) | (far_xy - near_xy > largest)).any()
    return are_close and bool((far_xy > largest).any() or np.isnan(largest).all())


def _fits(points_xy: np.ndarray, sizes_wh: np.ndarray) -> bool:
    return bool((points_xy > sizes_wh + BORDER_TOLERANCE_PX).any(axis=1).mean() < _STRAY_SHARE)


def _repeats(cells: tuple[str, ...], photo_sides: np.ndarray) -> bool:
    """Whether a column holds its photos' widths, or their heights."""
    known = np.flatnonzero(np.isfinite(photo_sides))
    sample = known[:: len(known) // _SIDES_TO_TRY + 1].tolist()
    return sum(as_whole_number(cells[row]) == photo_sides[row] for row in sample) > len(sample) / 2


def _is_counter(values: np.ndarray) -> bool:
    """A counter rises by one from 0 or 1, and may start anew for each photo."""
    values = values[np.isfinite(values)]
    rises = np.diff(values) == 1
    return bool(rises.sum() >= 2 and values[0] in (0, 1) and (rises | (values[1:] == values[0])).all())


def _is_score(values: np.ndarray) -> bool:
    return not ((values < 0) | (values > 1)).any() and bool((values % 1 > 0).any())


def _listed(columns: list[int]) -> str:
    return some_of([column + 1 for column in sorted(columns)], 12)
