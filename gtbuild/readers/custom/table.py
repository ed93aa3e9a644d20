"""Finding the header and the data in a table, as people save it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.cells import Rows
from gtbuild.readers.custom.classes import holds_classes
from gtbuild.readers.custom.header import COORDINATES, Roles, has_shape, plain, roles_as_told, roles_by_name
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.numbers import as_number, as_numbers
from gtbuild.readers.custom.photos import names_a_file
from gtbuild.readers.custom.splits import split_named

_ROWS_BEFORE_DATA = 50
_FOOTERS = {"total", "totals", "sum", "grandtotal", "mean", "average", "count", "sd", "min", "max"}
_UNIT = re.compile(r"[(\[]?(px|pixels?|-|)[)\]]?", re.IGNORECASE)
Numbered = Sequence[tuple[int, list[str]]]


@dataclass
class Table:
    """The data rows, without title, header, comments, totals and empty rows."""

    header: list[str]
    columns: list[Sequence[str]]
    row_numbers: list[int]
    roles: Roles

    def cells(self, role: str) -> Sequence[str]:
        index = self.roles.get(role, len(self.columns))
        return self.columns[index] if index < len(self.columns) else [""] * len(self.row_numbers)

    def splits(self) -> list[str | None]:
        cells = self.cells("split")
        named = {cell: split_named(cell) for cell in set(cells)}
        if odd := [row for row, cell in enumerate(cells) if cell and not named[cell]]:
            raise GtbuildError(
                f"row {self.row_numbers[odd[0]]}: the split {cells[odd[0]][:40]!r} is not train, val or test"
            )
        return [named[cell] for cell in cells]

    def boxes(self) -> np.ndarray:
        """Centre, width and height of each row; NaN for a row that only says that nobody is there."""
        roles = [role for role in COORDINATES if role in self.roles]
        columns = [self.cells(role) for role in roles]
        filled = [row for row, cells in enumerate(zip(*columns, strict=True)) if any(cells)]
        values = as_numbers(
            [[cells[row] for row in filled] for cells in columns], [self.row_numbers[r] for r in filled]
        )
        of = dict(zip(roles, values.T, strict=True))
        boxes = np.full((len(self.row_numbers), 4), np.nan)
        for axis, (centre, near, far, side) in enumerate((COORDINATES[::2], COORDINATES[1::2])):
            length = of[far] - of[near] if far in of and near in of else of.get(side, 0)
            boxes[filled, axis] = of[centre] if centre in of else of[near] + length / 2
            boxes[filled, axis + 2] = np.abs(length)
        return boxes

    def reading(self) -> dict[str, str]:
        return {role: str(index + 1) for role, index in sorted(self.roles.items(), key=lambda item: item[1])}


def find_table(rows: Rows, told: Mapping[str, str]) -> Table:
    """Roles come from `told`, else from the header's names, else, for a split and a class, from the cells."""
    numbered = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
    header, start = _header(numbered[:_ROWS_BEFORE_DATA], told)
    person = roles_by_name(header).get("person")
    data = [(number, row) for number, row in numbered[start:] if row != header and not _is_aside(row, person)]
    width = max((len(row) for _, row in data), default=0)
    if header[:1] == ["#"] and len(header) > width > 0:  # NumPy's savetxt writes `# x y`.
        header = header[1:]
    roles = _roles(header, told)
    if data and all(map(_UNIT.fullmatch, data[0][1])):
        del data[0]
    if data and (beyond := [at + 1 for at in roles.values() if at >= max(width, len(header))]):
        raise GtbuildError(f"has no column {beyond[0]}, which --columns names")
    _refuse_longer_rows(data, header if has_shape(roles) else [])
    columns: list[Sequence[str]] = list(
        zip(*(row + [""] * (width - len(row)) for _, row in data), strict=True)
    )
    for index in sorted(set(range(width)) - set(roles.values())):
        if (values := set(columns[index]) - {""}) and all(map(split_named, values)):
            roles.setdefault("split", index)
        elif holds_classes(values):
            roles.setdefault("class", index)
    return Table(header, columns, [number for number, _ in data], roles)


def _roles(header: list[str], told: Mapping[str, str]) -> Roles:
    if (as_told := roles_as_told(header, told)) is None:
        raise GtbuildError(f"has no header with the names in --columns ({', '.join(told.values())})")
    settled = COORDINATES if has_shape(as_told) else ()
    by_name = {
        role: at
        for role, at in roles_by_name(header).items()
        if role not in settled and at not in as_told.values()
    }
    names = list(map(plain, header))
    if twice := [
        names[at] for role, at in by_name.items() if role not in as_told and names.count(names[at]) > 1
    ]:
        raise GtbuildError(f"has two columns named {twice[0]}; rename one, or number them with --columns")
    return by_name | as_told


def _refuse_longer_rows(data: Numbered, header: list[str]) -> None:
    """An unquoted decimal comma adds a cell, which shifts every column after it."""
    lengths = Counter(len(row) for _, row in data if sum(map(bool, row)) > 1)
    usual = len(header) or max(lengths, key=lengths.__getitem__, default=0)
    for number, row in data:
        if len(row) > usual and any(as_number(cell) is not None for cell in row[usual:]):
            raise GtbuildError(
                f"row {number} has more cells than the others or the header; is there a stray separator?"
            )


def _header(numbered: Numbered, told: Mapping[str, str]) -> tuple[list[str], int]:
    """The header, which may be empty, and the position of the first data row."""
    names_told = any(not column.isdecimal() for column in told.values())
    numbers = [sum(as_number(cell) is not None for cell in row) for _, row in numbered]
    for position, (_, row) in enumerate(numbered):
        if (
            roles_as_told(row, told) is not None
            if names_told
            else numbers[position] < 2 and has_shape(roles_by_name(row))
        ):
            return row, position + 1
    if max(numbers, default=0) < 2:
        raise NotLabelsError("has no header with x and y, and no rows with two numbers")
    start = next(at for at, (_, row) in enumerate(numbered) if _is_data(row, numbers[at]))
    first = numbered[start][1]
    if list(filter(None, first)) == list(map(str, range(numbers[start]))) and numbers[start] > 1:
        return [], start + 1  # pandas numbers unnamed columns from 0.
    above = numbered[start - 1][1] if start else []
    return (above if sum(map(bool, above)) > 1 and len(above) >= len(first) else []), start


def _is_data(row: list[str], numbers: int) -> bool:
    """Generous, so that a broken first row is refused as data and not passed over as a title."""
    partly = any(map(names_a_file, row)) or (numbers == 1 and sum(map(bool, row)) > 1)
    return numbers > 1 or (len(row) > 1 and partly and not _is_aside(row))


def _is_aside(row: list[str], person_column: int | None = None) -> bool:
    first = next(filter(None, row))
    note = first.startswith(("#", "```")) and sum(as_number(cell) is not None for cell in row) < 2
    if note or not first[0].isalpha() or plain(first) not in _FOOTERS:
        return note
    return row.index(first) != person_column or sum(map(bool, row)) < 5  # A person may be called Max.
