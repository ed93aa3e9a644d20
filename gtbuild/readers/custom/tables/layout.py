"""Where a table's data starts, which rows are data, and what its header says."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.photo_files import is_photo
from gtbuild.readers.custom.classes import holds_classes
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.splits import is_held_out, split_named
from gtbuild.readers.custom.tables.cells import Rows
from gtbuild.readers.custom.tables.header import (
    COORDINATES,
    Roles,
    has_shape,
    plain,
    roles_as_told,
    roles_by_name,
)
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.label_file import check_decoded

_ROWS_BEFORE_DATA = 50
_SAMPLE_ROWS = 2000
_ROUNDING = 0.5  # A spreadsheet may show a mean as a whole number.
_TOTALS = {"total", "totals", "subtotal", "grand total"}
# A person, a class or a photo may be called by one of these.
_TOTALS_OR_NAMES = {"sum", "count", "mean", "average", "avg", "median", "sd", "std", "stdev", "min", "max"}
_UNIT = re.compile(r"[(\[]?(px|pixels?|-|)[)\]]?", re.IGNORECASE)


@dataclass
class Layout:
    """What a table's first rows show about all of it."""

    header: list[str]  # Empty when there is none.
    start: int  # The index of the first row below the titles and the header.
    roles: Roles
    names_a_photo: Callable[[str], bool]
    columns: list[tuple[str, ...]] = field(default_factory=list)  # Of the first rows of data.
    width: int = 0  # How many cells a row of data has.
    total_row: list[str] | None = None  # The last row, if its numbers sum up the others.

    def reading(self) -> dict[str, str]:
        """The roles, as `--columns` would give them."""
        return {role: str(self.roles[role] + 1) for role in sorted(self.roles, key=self.roles.__getitem__)}

    def cells(self, role: str) -> tuple[str, ...]:
        """The first cells of the column that has this role."""
        column = self.roles.get(role, len(self.columns))
        return self.columns[column] if column < len(self.columns) else ()

    def why_not_data(self, row: list[str]) -> str | None:
        """The kind of a row that is not empty and holds no label. None for a row of data."""
        first = next(filter(None, row))
        if row == self.header:
            return "repeated headers"
        if row is self.total_row:
            return "total rows"
        if first[0].isdigit():
            return None
        if first[0] in "#`" and _is_comment(row):
            return "comment rows"
        if first[0] in "([-pP" and all(map(_UNIT.fullmatch, row)):
            return "rows of units"
        return "total rows" if may_start_a_total(first) and self._is_total(row, first) else None

    def _is_total(self, row: list[str], word: str) -> bool:
        if self.names_a_photo(word):
            return False
        if word.lower().rstrip(":") in _TOTALS:
            return True
        keys = [
            column for role, column in self.roles.items() if role in ("image", "frame") and column < len(row)
        ]
        if keys or any(map(is_photo, row)):
            return not any(row[column] not in ("", word) for column in keys) and not any(map(is_photo, row))
        # Without a column of photos, it is a name if it stands among names.
        above = self.columns[row.index(word)][0] if row.index(word) < len(self.columns) else word
        return not above or as_number(above) is not None


def may_start_a_total(cell: str) -> bool:
    """Whether a cell is a word such as `Total` or `Max`."""
    word = cell.lower().rstrip(":")
    return word in _TOTALS or word in _TOTALS_OR_NAMES


def find_layout(
    rows: Rows, told: Mapping[str, str], names_a_photo: Callable[[str], bool] = is_photo
) -> Layout:
    """Roles come from `told`, else from the header's names, else, for a split and a class, from the cells."""
    header, start = _find_header(rows, told)
    layout = Layout(header, start, {}, names_a_photo)
    data = (row for row in islice(rows, start, None) if any(row) and not layout.why_not_data(row))
    sample = list(islice(data, _SAMPLE_ROWS))
    if _ends_with_a_total(sample):
        layout.total_row = sample.pop()
    layout.columns = list(zip_longest(*sample, fillvalue=""))
    if header[:1] == ["#"] and len(header) > len(layout.columns) > 0:  # NumPy's savetxt writes `# x y`.
        layout.header = header[1:]
    layout.roles = _named_roles(layout.header, told)
    lengths = Counter(len(row) for row in sample if len(row) - row.count("") > 1)
    usual_length = max(lengths, key=lengths.__getitem__, default=0)
    layout.width = len(layout.header) if layout.header and has_shape(layout.roles) else usual_length
    for column in layout.roles.values():
        if sample and column >= max(len(layout.columns), len(layout.header)):
            raise GtbuildError(f"has no column {column + 1}, which --columns names")
    for column, cells in enumerate(layout.columns):
        values = set(cells) - {""}
        if column in layout.roles.values() or not values:
            continue
        if all(split_named(value) or is_held_out(value) for value in values):
            layout.roles.setdefault("split", column)
        elif holds_classes(values):
            layout.roles.setdefault("class", column)
    return layout


def _named_roles(header: list[str], told: Mapping[str, str]) -> Roles:
    roles = roles_as_told(header, told)
    if roles is None:
        check_decoded(" ".join(header))
        raise NotLabelsError(f"has no header with the names in --columns ({', '.join(told.values())})")
    settled = {*roles, *COORDINATES} if has_shape(roles) else set(roles)
    names = [plain(cell) for cell in header]
    if {"x3", "y3"} <= set(names) and not has_shape(roles):
        raise GtbuildError("has several points in a row (x3, y3); give each head a row, or use --columns")
    for role, column in roles_by_name(header).items():
        if role not in settled and column not in roles.values():
            if names.count(names[column]) > 1:
                raise GtbuildError(f"has two columns named {names[column]}; rename one, or use --columns")
            roles[role] = column
    return roles


def _find_header(rows: Rows, told: Mapping[str, str]) -> tuple[list[str], int]:
    """The header, which may be empty, and the index of the row below it."""
    top = list(islice(((index, row) for index, row in enumerate(rows) if any(row)), _ROWS_BEFORE_DATA))
    names_are_told = not all(column.isdecimal() for column in told.values())
    for index, row in top:
        if _count_numbers(row) > 1 and any(map(is_photo, row)):
            break  # This is data, so a header further down is not this table's.
        if names_are_told:
            is_header = roles_as_told(row, told) is not None
        else:
            roles = roles_by_name(row) if _count_numbers(row) < 2 else {}
            is_header = has_shape(roles) or {"image", "split"} <= roles.keys()
        if is_header:
            return row, index + 1
    data = [position for position, (_, row) in enumerate(top) if _may_be_data(row)]
    if not data or 2 * sum(_count_numbers(top[position][1]) > 1 for position in data) < len(top) - data[0]:
        raise NotLabelsError("has no header with x and y, and is not made of rows with two numbers")
    start, first = top[data[0]]
    filled = list(filter(None, first))
    if filled == [str(number) for number in range(len(filled))]:  # pandas numbers unnamed columns from 0.
        return [], start + 1
    above = top[data[0] - 1][1] if data[0] else []
    is_header = sum(map(bool, above)) > 1 and len(above) >= len(first) and not above[0].startswith("#")
    return (above if is_header else []), start


def _may_be_data(row: list[str]) -> bool:
    """Generous, so that a broken first row is refused as data and not passed over as a title."""
    numbers = _count_numbers(row)
    filled = sum(map(bool, row))
    if filled < 2 or _is_comment(row):
        return False
    if all(cell[0].isdigit() for cell in row if cell):
        return True
    is_prose = filled - numbers > max(numbers, 3)
    return any(map(is_photo, row)) or (numbers > 0 and not is_prose)


def _is_comment(row: list[str]) -> bool:
    """`# 40 50` is a comment, but `#2` may be an id, and `#1.jpg` a photo."""
    first = next(filter(None, row))
    if not first.startswith(("#", "```")):
        return False
    return first.split()[0] == "#" or _count_numbers(row) < 2


def _ends_with_a_total(rows: Rows) -> bool:
    """Whether the last row has a word, in any language, in place of its number, and two sums or means."""
    if len(rows) < 3 or as_number(rows[0][0]) is None or as_number(rows[-1][0]) is not None:
        return False
    columns = zip_longest(*rows, fillvalue="")
    values = np.array([[as_number(cell) for cell in cells] for cells in columns], float)
    last = values[:, -1]
    sums = values[:, :-1].sum(axis=1)
    errors = np.minimum(np.abs(last - sums), np.abs(last - sums / (len(rows) - 1)))
    varies = np.ptp(values[:, :-1], axis=1) > 0
    fits = (errors <= _ROUNDING) & (varies | (last == sums))
    return bool(fits.sum() >= 2)


def _count_numbers(row: list[str]) -> int:
    return len(row) - list(map(as_number, row)).count(None)
