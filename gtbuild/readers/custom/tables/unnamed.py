"""The roles that a header leaves open. They are set only where the photos allow a single reading."""

from collections.abc import Callable, Sequence

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.photo_files import is_photo
from gtbuild.points import BORDER_TOLERANCE_PX
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.tables.header import COORDINATES, names_a_centre
from gtbuild.readers.custom.tables.layout import Layout
from gtbuild.readers.custom.tables.numbers import as_number, as_whole_number

_NAMES_TO_TRY = 40
_ROWS_TO_SWAP = 20  # With fewer rows, a fit in only one order of x and y is likelier a slip than a layout.
_STRAY_SHARE = 0.02  # Of points that may lie outside their photo, in columns that fit.
_LARGEST_HEAD_SHARE = 1 / 3  # Of a photo's side.
_CORNERS = ("left", "top", "right", "bottom")


def find_photo_column(layout: Layout, numbers_may_name: bool) -> None:
    """Give the role `image` to the column whose cells name photos, if there is one."""
    taken = [column for role, column in layout.roles.items() if role in (*COORDINATES, "frame", "view")]
    with_suffix = {}  # By column: how many of its names are those of photos.
    without_suffix = []
    for column, cells in enumerate(layout.columns):
        names = list(dict.fromkeys(filter(None, cells)))[:_NAMES_TO_TRY]
        if column in taken or not names or (as_number(names[0]) is not None and not numbers_may_name):
            continue
        found = sum(map(layout.names_a_photo, names))
        if sum(map(is_photo, names)) > len(names) / 2:
            with_suffix[column] = found
        elif found > len(names) / 2:
            without_suffix.append(column)
    if with_suffix:
        chosen = max(with_suffix, key=with_suffix.__getitem__)
    elif len(without_suffix) == 1:
        chosen = without_suffix[0]
    elif without_suffix:
        raise GtbuildError(
            f"columns {_listed(without_suffix)} could each name the photo; give --columns image=N"
        )
    else:
        return
    layout.roles = {role: column for role, column in layout.roles.items() if column != chosen}
    layout.roles["image"] = chosen


def find_folder_column(layout: Layout, is_folder: Callable[[str], bool]) -> None:
    """Give the role `view` to a column that tells which folder each photo is in, whatever its name."""
    for column, cells in enumerate(layout.columns):
        if column not in layout.roles.values() and any(map(is_folder, set(cells))):
            layout.roles.setdefault("view", column)


def settle_width_and_height(layout: Layout, sizes_wh: np.ndarray) -> None:
    """These two may be the photo's, and beside a plain x and y they leave open where the head is.

    `sizes_wh` has the size of the photo of each of the layout's rows, or NaN.
    """
    roles = layout.roles
    if not layout.cells("width") or not layout.cells("height"):
        return
    if _repeats(layout.cells("width"), sizes_wh[:, 0]):
        roles["image_width"] = roles.pop("width")
        roles["image_height"] = roles.pop("height")
    elif {"right", "bottom"} <= roles.keys():
        del roles["width"], roles["height"]
    elif "left" not in roles and not names_a_centre(layout.header[roles["x"]]):
        x, y, width, height = (roles[role] + 1 for role in ("x", "y", "width", "height"))
        raise GtbuildError(
            f"columns {x} and {y} could be a box's centre or its top-left corner. Settle it with --columns "
            f"x={x},y={y},width={width},height={height} or left={x},top={y},width={width},height={height}"
        )


def find_coordinates(layout: Layout, sizes_wh: np.ndarray) -> None:
    """Give roles to the columns of a table whose header does not name its coordinates."""
    numeric = {}
    texts = []
    for column, cells in enumerate(layout.columns):
        filled = list(filter(None, cells))
        if column in layout.roles.values() or not filled:
            continue
        values = np.array([as_number(cell) for cell in cells], float)
        if np.isfinite(values).sum() >= len(filled) / 2:
            numeric[column] = values
        elif len(set(filled)) <= max(len(filled) // 2, 3) and not any(map(is_photo, filled)):
            texts.append(column)
    if len(numeric) < 2:
        raise NotLabelsError("has no two columns of numbers that could be x and y")
    varied = [column for column in texts if len(set(layout.columns[column])) > 1] or texts[:1]
    if len(varied) > 1 and "class" not in layout.roles:
        raise GtbuildError(
            f"columns {_listed(varied)} could each be the class; name the columns with --columns"
        )
    if varied:
        layout.roles.setdefault("class", varied[0])
    for role, sides in zip(("image_width", "image_height"), sizes_wh.T, strict=True):
        same = [column for column in numeric if _repeats(layout.columns[column], sides)]
        if same:
            layout.roles[role] = same[0]
            del numeric[same[0]]
    if len(numeric) < 2:
        raise NotLabelsError("lists the sizes of photos, not heads")
    coordinates = _coordinates(numeric, sizes_wh, several_photos="image" in layout.roles)
    if layout.header:  # It calls them something else, so they may be ages or scores, or y before x.
        option = ",".join(f"{role}={column + 1}" for role, column in coordinates.items())
        raise GtbuildError(
            f"its header ({some_of(layout.header)[:100]}) names no x and y. Rename those columns, or give "
            f"their numbers, as in --columns {option}"
        )
    layout.roles |= coordinates


def _coordinates(
    numeric: dict[int, np.ndarray], sizes_wh: np.ndarray, several_photos: bool
) -> dict[str, int]:
    columns = list(numeric)
    if len(columns) > 2:
        columns = [column for column in columns if not _is_counter_or_score(numeric[column])]
    if len(columns) == 2:
        points = np.column_stack([numeric[column] for column in columns])
        may_swap = several_photos and len(points) >= _ROWS_TO_SWAP
        if may_swap and not _fits(points, sizes_wh) and _fits(points[:, ::-1], sizes_wh):
            columns.reverse()
        return dict(zip("xy", columns, strict=True))
    if len(columns) == len(_CORNERS):
        near, far = np.hsplit(np.column_stack([numeric[column] for column in columns]), 2)
        largest = sizes_wh * _LARGEST_HEAD_SHARE
        # Far corners lie just past the near ones, and as widths they would be far too large for heads.
        are_close = not ((far < near) | (far - near > largest)).any()
        are_no_widths = (far > largest).any() or np.isnan(largest).all()  # NaN: the photo is not there.
        if are_close and are_no_widths and _fits(far, sizes_wh):
            return dict(zip(_CORNERS, columns, strict=True))
    raise GtbuildError(
        f"columns {_listed(list(numeric))} hold numbers, and it is unclear which are the coordinates. "
        "Add a header, or number them with --columns: x=N,y=N for points, and "
        "left=N,top=N,width=N,height=N or left=N,top=N,right=N,bottom=N for boxes"
    )


def _fits(points_xy: np.ndarray, sizes_wh: np.ndarray) -> bool:
    return bool((points_xy > sizes_wh + BORDER_TOLERANCE_PX).any(axis=1).mean() < _STRAY_SHARE)


def _repeats(cells: Sequence[str], photo_sides: np.ndarray) -> bool:
    """Whether a column holds its photos' widths, or their heights."""
    known = np.flatnonzero(np.isfinite(photo_sides))
    sample = known[:: len(known) // _NAMES_TO_TRY + 1].tolist()
    return sum(as_whole_number(cells[row]) == photo_sides[row] for row in sample) > len(sample) / 2


def _is_counter_or_score(values: np.ndarray) -> bool:
    """A counter rises by one from 0 or 1, and may start anew for each photo. A score is a fraction."""
    values = values[np.isfinite(values)]
    rises = np.diff(values) == 1
    is_counter = rises.sum() >= 2 and values[0] in (0, 1) and (rises | (values[1:] == values[0])).all()
    is_score = ((values >= 0) & (values <= 1)).all() and (values % 1).any()
    return bool(is_counter or is_score)


def _listed(columns: Sequence[int]) -> str:
    return some_of([column + 1 for column in columns], 12)
