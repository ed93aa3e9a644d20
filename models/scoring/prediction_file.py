"""Reading a table of predicted counts or points, with the reader of label tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.readers.custom.tables.cells import Rows, Sheet, open_sheets
from gtbuild.readers.custom.tables.header import COORDINATES, Roles, has_shape, plain, roles_by_name
from gtbuild.readers.custom.tables.layout import Layout
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.custom.tables.table import Table
from gtbuild.readers.label_file import check_decoded

_ROWS_BEFORE_DATA = 50
# These serve where no column has one of the names that label tables give to photos.
_NAME_COLUMNS = ("name", "fname", "stem", "sample", "framename", "frame", "id")
_PREDICTED = ("predicted", "prediction", "pred", "estimated", "estimate", "est", "et")
# A column of the first group wins, since beside it `count` is the truth.
_COUNT_COLUMNS = (
    {pattern.format(word) for word in _PREDICTED for pattern in ("{}", "{}count", "{}cnt", "count{}")},
    {"count", "counts", "cnt", "people", "heads"},
)
_HEADERS = "name,count or name,x,y"


@dataclass
class PredictionFile:
    """Each name as it is written has either a count, or (N, 2) points and their number."""

    counts: dict[str, float]
    points_xy: dict[str, np.ndarray] | None
    remarks: list[str]  # How the file was read, for the user.


def read_predictions(path: Path, encoding: str, names_a_photo: Callable[[str], bool]) -> PredictionFile:
    with blaming(path, "a table"):
        sheet = _only_sheet(open_sheets(str(path), encoding, lambda row: bool(_roles_in_header(row))))
        layout = _find_layout(sheet.rows, names_a_photo)
        table = Table(sheet, layout)
        names = table.text("image")
        if not len(table.points_xy):
            raise GtbuildError("has no rows below its header.")
        if "" in names.values:
            raise GtbuildError(f"row {table.first_row_without('image')} names no photo; fill it in")
        for name in names.values:
            check_decoded(name)
        ends = np.cumsum(np.bincount(names.codes))
        by_name = np.split(table.points_xy[np.argsort(names.codes, kind="stable")], ends[:-1])
        values = dict(zip(names.values, by_name, strict=True))
        remarks = list(_remarks(table))
        if _holds_counts(layout.roles):
            return PredictionFile(_one_count_each(values), None, remarks)
    points_xy = {name: rows[~np.isnan(rows[:, 0])] for name, rows in values.items()}  # Blank: nobody.
    return PredictionFile({name: len(rows) for name, rows in points_xy.items()}, points_xy, remarks)


def _only_sheet(sheets: list[Sheet]) -> Sheet:
    filled = [sheet for sheet in sheets if any(map(any, sheet.rows))]
    if not filled:
        raise GtbuildError("is empty.")
    if len(filled) > 1:
        raise GtbuildError(f"has several sheets ({some_of([sheet.title for sheet in filled])}). Keep one.")
    return filled[0]


def _find_layout(rows: Rows, names_a_photo: Callable[[str], bool]) -> Layout:
    """The header is the first row that names the columns. Rows above it are titles."""
    top = list(islice((index for index, row in enumerate(rows) if any(row)), _ROWS_BEFORE_DATA))
    for position, index in enumerate(top):
        row = rows[index]
        roles = _roles_in_header(row)
        if roles:
            return Layout(row, index + 1, roles, names_a_photo, width=len(row))
        if _has_numbers(row) and any(map(names_a_photo, filter(None, row))):
            return _layout_by_place(rows, top[: position + 1], names_a_photo)
    raise GtbuildError(f"has no header such as {_HEADERS}, and no row that names a photo of these shards.")


def _has_numbers(row: list[str]) -> bool:
    return any(as_number(cell) is not None for cell in row[1:])


def _layout_by_place(rows: Rows, top: list[int], names_a_photo: Callable[[str], bool]) -> Layout:
    """For a table without a known header. `top` are its filled rows, down to the first that names a photo."""
    start = top.pop()
    width = sum(map(bool, rows[start]))
    header: list[str] = []
    for index in reversed(top):
        if sum(map(bool, rows[index])) != width:
            break
        if not _has_numbers(rows[index]):
            header = rows[index]
            break
        start = index  # It is data too, under a name that is unknown.
    roles = _roles_by_place(rows[start:], header)
    return Layout(header, start, roles, names_a_photo, width=max(roles.values()) + 1)


def _roles_in_header(row: list[str]) -> Roles | None:
    names = [plain(cell) for cell in row]
    known = roles_by_name(row)
    name_column = known.get(
        "image", next((names.index(name) for name in _NAME_COLUMNS if name in names), None)
    )
    if name_column is None:
        return None
    roles = {role: column for role, column in known.items() if role in COORDINATES}
    if not has_shape(roles):
        roles = _count_roles(row, names)
    for column in (name_column, *roles.values()):
        if roles and names.count(names[column]) > 1:
            raise GtbuildError(f"has two columns named {row[column]}. Rename or remove one.")
    return {"image": name_column} | roles if roles else None


def _count_roles(row: list[str], names: list[str]) -> Roles:
    for group in _COUNT_COLUMNS:
        columns = [column for column, name in enumerate(names) if name in group]
        if len(columns) > 1:
            choices = some_of([row[column] for column in columns])
            raise GtbuildError(f"has several columns of counts ({choices}). Rename or remove all but one.")
        if columns:
            return _as_counts(columns[0])
    return {}


def _as_counts(column: int) -> Roles:
    """The table reader knows pairs of numbers, so a column of counts is read as both x and y."""
    return {"x": column, "y": column}


def _holds_counts(roles: Roles) -> bool:
    return "x" in roles and roles["x"] == roles.get("y")


def _roles_by_place(rows: Rows, header: Sequence[str]) -> Roles:
    """Without known names: a name and one number, or a name that repeats and two numbers."""
    name_column, *numbers = (column for column, cell in enumerate(rows[0]) if cell)
    names = [row[name_column] for row in rows if len(row) > name_column and row[name_column]]
    if len(numbers) == 1:
        return {"image": name_column} | _as_counts(numbers[0])
    if len(numbers) == 2 and len(set(names)) < len(names) / 2 and not header:
        return {"image": name_column, "x": numbers[0], "y": numbers[1]}
    found = f"the columns {some_of(header, 10)}" if header else f"{len(numbers) + 1} columns and no header"
    raise GtbuildError(f"has {found}, so it is not clear which are the predictions. Name them {_HEADERS}.")


def _one_count_each(values: dict[str, np.ndarray]) -> dict[str, float]:
    repeated = [name for name, rows in values.items() if len(rows) > 1]
    if repeated:
        raise GtbuildError(f"has several counts for {some_of(repeated)}. Keep one row for each photo.")
    blank = [name for name, rows in values.items() if np.isnan(rows[0, 0])]
    if blank:
        raise GtbuildError(f"has no count for {some_of(blank)}. Fill it in, or remove the row.")
    return {name: float(rows[0, 0]) for name, rows in values.items()}


def _remarks(table: Table) -> Iterator[str]:
    layout = table.layout
    columns = sorted(set(layout.roles.values()))
    has_names = len(layout.header) > columns[-1]
    read = [layout.header[column] if has_names else str(column + 1) for column in columns]
    content = "counts" if _holds_counts(layout.roles) else "points"
    yield f"Read as {content}, from the columns {', '.join(read)}"
    for kind, rows in table.left_out.items():
        if rows:
            yield f"Passed over {kind}: {rows}"
