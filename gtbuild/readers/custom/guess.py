"""Which column is which, where a table's header does not say. The photos' names and sizes decide."""

from collections.abc import Sequence

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.points import BORDER_TOLERANCE_PX
from gtbuild.readers.custom.header import Roles
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.numbers import as_number, as_side
from gtbuild.readers.custom.photos import AmbiguousNameError, Photos, names_a_file

Columns = Sequence[Sequence[str]]
_SAMPLE_PHOTOS, _SAMPLE_ROWS, _SIDE_ROWS = 40, 5000, 32
# With fewer rows than this, a fit in only one order of x and y is likelier a slip than a layout.
_ROWS_TO_SWAP = 20


def photo_column(columns: Columns, photos: Photos, taken: Sequence[int]) -> int | None:
    """The column whose cells name photos. One of bare numbers must stand alone in that."""
    shares = {}
    for index, cells in enumerate(columns):
        if index not in taken and (
            sample := list(dict.fromkeys(filter(None, cells[:_SAMPLE_ROWS])))[:_SAMPLE_PHOTOS]
        ):
            with_suffix = np.mean(list(map(names_a_file, sample)))
            shares[index] = np.mean([_names_photo(cell, photos) for cell in sample]) + with_suffix
    best = [index for index, share in shares.items() if share > 0.5 and share == max(shares.values())]
    if len(best) > 1 and shares[best[0]] <= 1:
        raise GtbuildError(
            f"columns {_listed(best)} could each name the photo; settle it with --columns image=N"
        )
    return best[0] if best else None


def _names_photo(cell: str, photos: Photos) -> bool:
    try:
        return photos.named(cell) is not None
    except AmbiguousNameError:
        return True


def photo_sizes(names: Sequence[str | None], photos: Photos) -> np.ndarray:
    """(rows, 2) widths and heights, for the rows of the first few photos; NaN elsewhere."""
    first = list(dict.fromkeys(filter(None, names)))[:_SAMPLE_PHOTOS]
    sizes = {name: shape[::-1] for name in first if (shape := photos.shape_hw(name))}
    return np.array([sizes.get(name or "", (np.nan, np.nan)) for name in names], float).reshape(-1, 2)


def equals_photo_side(cells: Sequence[str], sides: np.ndarray) -> bool:
    known = np.flatnonzero(np.isfinite(sides))
    sample = known[:: len(known) // _SIDE_ROWS + 1].tolist()
    return bool(2 * sum(as_side(cells[row]) == sides[row] for row in sample) > len(sample))


def guess_roles(columns: Columns, roles: Roles, names: Sequence[str | None], photos: Photos) -> Roles:
    """Add the coordinates, and a class where there is such a column."""
    roles, sizes = dict(roles), photo_sizes(names, photos)
    numeric, texts = {}, []
    for index in (index for index in range(len(columns)) if index not in roles.values()):
        cells = columns[index][:_SAMPLE_ROWS]
        values, filled = np.array([as_number(cell) for cell in cells], float), list(filter(None, cells))
        if filled and 2 * np.isfinite(values).sum() >= len(filled):
            numeric[index] = values
        elif filled and not any(map(names_a_file, filled)) and len(set(filled)) <= max(len(filled) // 2, 3):
            texts.append(index)
    if len(numeric) < 2:
        raise NotLabelsError("has no two columns of numbers that could be x and y")
    # Of several text columns, one that never changes could filter nothing.
    texts = [] if "class" in roles else texts
    if len(texts := [index for index in texts if len(texts) == 1 or len(set(columns[index])) > 1]) > 1:
        raise GtbuildError(
            f"columns {_listed(texts)} could each be the class; name the columns with --columns"
        )
    roles |= {"class": texts[0]} if texts else {}
    for side, role in enumerate(("image_width", "image_height")):
        same = [
            i for i in numeric if i not in roles.values() and equals_photo_side(columns[i], sizes[:, side])
        ]
        roles |= {role: same[0]} if same and len(numeric) > 2 else {}
    numeric = {index: values for index, values in numeric.items() if index not in roles.values()}
    return roles | _coordinates(numeric, sizes[:_SAMPLE_ROWS], several_photos="image" in roles)


def _coordinates(numeric: dict[int, np.ndarray], sizes: np.ndarray, several_photos: bool) -> Roles:
    left = list(numeric)
    if len(left) > 2:
        left = [index for index in left if not _counts_rows(numeric[index]) and not _is_score(numeric[index])]

    def fits(*indices: int) -> bool:
        points = np.column_stack([numeric[index] for index in indices])
        return bool(
            (points > np.tile(sizes, len(indices) // 2) + BORDER_TOLERANCE_PX).any(axis=1).mean() < 0.02
        )

    if len(left) == 2:
        swap = several_photos and len(sizes) >= _ROWS_TO_SWAP and not fits(*left) and fits(*left[::-1])
        return dict(zip("xy", left[::-1] if swap else left, strict=True))
    if len(left) == 4 and fits(*left):
        sides = np.column_stack([numeric[left[2]] - numeric[left[0]], numeric[left[3]] - numeric[left[1]]])
        # Far corners lie just past the near ones, and as widths they would be far too large for heads.
        too_wide = (np.column_stack([numeric[left[2]], numeric[left[3]]]) > sizes / 3).any()
        if too_wide and not (sides < 0).any() and not (sides > sizes / 3).any():
            return dict(zip(("left", "top", "right", "bottom"), left, strict=True))
    doubtful = left if len(left) > 2 else list(numeric)
    raise GtbuildError(
        f"columns {_listed(doubtful)} hold numbers, and it is unclear which are the coordinates. Settle it "
        f"with --columns, such as --columns x={doubtful[0] + 1},y={doubtful[1] + 1}, "
        "or left=N,top=N,width=N,height=N for boxes"
    )


def _counts_rows(values: np.ndarray) -> bool:
    """0, 1, 2 or 1, 2, 3, through the table or anew for each photo."""
    values = values[np.isfinite(values)]
    rises = np.diff(values) == 1
    return bool(rises.sum() >= 2 and values[0] in (0, 1) and (rises | (values[1:] == values[0])).all())


def _is_score(values: np.ndarray) -> bool:
    return not ((values < 0) | (values > 1)).any() and bool((values % 1 > 0).any())


def _listed(indices: Sequence[int]) -> str:
    return ", ".join(str(index + 1) for index in indices)
