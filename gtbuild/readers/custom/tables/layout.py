"""Where a table's data starts, which rows are data, and what its header says."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from statistics import mode

from gtbuild.errors import GtbuildError
from gtbuild.photo_files import is_photo
from gtbuild.readers.custom.classes import holds_classes
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.splits import is_held_out, split_named
from gtbuild.readers.custom.tables.cells import Rows
from gtbuild.readers.custom.tables.header import Roles, has_shape, is_known_header, plain, roles_of
from gtbuild.readers.custom.tables.numbers import count_numbers

TOTAL = re.compile(
    r"((sub|grand )?totals?( .+)?|sum|count|mean|average|avg|median|sd|std(ev)?|min|max):?", re.I
)
_UNIT = re.compile(r"[(\[]?(px|pixels?|-|)[)\]]?", re.IGNORECASE)
_ROWS_BEFORE_DATA = 50
_SAMPLE_ROWS = 2000


@dataclass
class Layout:
    """What a table's first rows show about all of it."""

    header: list[str]  # Empty when there is none.
    start: int  # The index of the first row below the titles and the header.
    roles: Roles
    names_a_photo: Callable[[str], bool]
    columns: list[tuple[str, ...]] = field(default_factory=list)  # Of the first rows of data.
    width: int = 0  # How many cells a row of data has.

    def reading(self) -> dict[str, str]:
        """The roles, as `--columns` would give them."""
        return {role: str(self.roles[role] + 1) for role in sorted(self.roles, key=self.roles.__getitem__)}

    def cells(self, role: str) -> tuple[str, ...]:
        """The first cells of the column that has this role."""
        column = self.roles.get(role, len(self.columns))
        return self.columns[column] if column < len(self.columns) else ()

    def keys(self) -> list[int]:
        """The columns that say which photo a row is of."""
        return [self.roles[role] for role in ("image", "frame") if role in self.roles]

    def why_not_data(self, row: list[str]) -> str | None:
        """The kind of a row that is not empty and holds no label. None for a row of data."""
        first = row[0] or next(filter(None, row))
        if row == self.header:
            return "repeated headers"
        if first[0].isdigit():
            return None
        if first[0] in "#`" and _is_comment(row):
            return "comment rows"
        if first[0] in "([-pP" and all(map(_UNIT.fullmatch, row)):
            return "rows of units"
        return "total rows" if TOTAL.fullmatch(first) and self._is_total(row, first) else None

    def _is_total(self, row: list[str], word: str) -> bool:
        """A photo may be called `count`, and a person Max."""
        has_key = any(cell not in ("", word) for column, cell in enumerate(row) if column in self.keys())
        above = next((cells[0] for cells in self.columns[row.index(word) :]), word)
        among_names = above[:1].isalpha() and not self.names_a_photo(above)
        is_data = has_key or (among_names and word.lower() in ("max", "min"))
        return not self.names_a_photo(word) and (word.lower().rstrip(":").endswith("total") or not is_data)


def find_layout(
    rows: Rows, told: Mapping[str, str], names_a_photo: Callable[[str], bool] = is_photo
) -> Layout:
    """Roles come from `told`, else from the header's names, else, for a split and a class, from the cells."""
    header, start = _find_header(rows, {plain(given) for given in told.values() if not given.isdecimal()})
    layout = Layout(header, start, {}, names_a_photo)
    data = (row for row in rows[start:] if any(row) and not layout.why_not_data(row))
    sample = list(islice(data, _SAMPLE_ROWS))
    layout.columns = list(zip_longest(*sample, fillvalue=""))
    if header[:1] == ["#"] and len(header) > len(layout.columns) > 0:  # NumPy's savetxt writes `# x y`.
        layout.header = header[1:]
    layout.roles = roles_of(layout.header, told)
    usual_length = mode([len(row) for row in sample if any(row[1:])] or [0])
    layout.width = len(layout.header) if header and has_shape(layout.roles) else usual_length
    last = max(layout.roles.values(), default=0)
    if sample and last >= max(len(layout.columns), len(layout.header)):
        raise GtbuildError(f"has no column {last + 1}, which --columns names")
    for column, cells in enumerate(layout.columns):
        texts = {cell for cell in cells if cell[:1].isalpha()} if column not in layout.roles.values() else ()
        if holds_classes(texts):
            layout.roles.setdefault("class", column)
        elif texts and sum(bool(split_named(text) or is_held_out(text)) for text in texts) >= len(texts) / 2:
            layout.roles.setdefault("split", column)
    return layout


def _find_header(rows: Rows, told_names: set[str]) -> tuple[list[str], int]:
    """The header, which may be empty, and the index of the row below it."""
    top = list(islice(((index, row) for index, row in enumerate(rows) if any(row)), _ROWS_BEFORE_DATA))
    numbers = {index: count_numbers(row) for index, row in top}
    for index, row in top:
        if numbers[index] > 1 and any(map(is_photo, row)):
            break  # This is data, so a header further down is not this table's.
        if told_names <= set(map(plain, row)) if told_names else numbers[index] < 2 and is_known_header(row):
            return row, index + 1
    start = next((index for index, row in top if _may_be_data(row)), len(rows))
    below = [numbers[index] > 1 or any(map(split_named, row)) for index, row in top if index >= start]
    if not below or sum(below) < len(below) / 2:
        raise NotLabelsError("has no header with x and y, and is not made of rows with two numbers")
    if list(filter(None, rows[start])) == list(map(str, range(numbers[start]))):  # pandas' names: 0, 1, 2.
        return [], start + 1
    above = next(filter(any, reversed(rows[:start])), [])
    is_header = sum(map(bool, above)) > 1 and len(above) >= len(rows[start]) and not _is_comment(above)
    return (above if is_header else []), start


def _may_be_data(row: list[str]) -> bool:
    """Generous, so that a broken first row is refused as data and not passed over as a title."""
    numbers = count_numbers(row)
    filled = sum(map(bool, row))
    is_prose = numbers == 0 or filled - numbers > max(numbers, 3)
    has_data = not is_prose or any(map(is_photo, row)) or all(cell[0].isdigit() for cell in row if cell)
    return filled > 1 and has_data and not _is_comment(row)


def _is_comment(row: list[str]) -> bool:
    """`# 40 50` is a comment, but `#2` may be an id, and `#1.jpg` a photo."""
    first = next(filter(None, row))
    return first.startswith(("#", "```")) and (first.split()[0] == "#" or count_numbers(row) < 2)
