"""Reading a table's rows into arrays. Every row becomes data, is counted under a reason, or is refused."""

from array import array
from collections import Counter
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import Categories
from gtbuild.readers.custom.tables.cells import Rows, Sheet, split_rows
from gtbuild.readers.custom.tables.header import COORDINATES
from gtbuild.readers.custom.tables.layout import Layout, may_start_a_total
from gtbuild.readers.custom.tables.numbers import as_number, as_numbers

_MOST_LINES_IN_A_CELL = 20
_MOST_CELLS_TO_REMEMBER = 100_000


@dataclass
class Table:
    """The rows of data, by column."""

    layout: Layout
    points_xy: np.ndarray  # (N, 2) centres. NaN in a row that only says that nobody is there.
    sides_wh: np.ndarray  # (N, 2), zero for points.
    texts: dict[str, Categories]  # The other columns, by role.
    first_rows: dict[tuple[str, str], int]  # For messages: where a role first has a value, counted from 1.
    left_out: Counter[str]

    def text(self, role: str) -> Categories:
        """A column of text. Its cells are empty if the table lacks it."""
        return self.texts.get(role) or Categories([""], np.broadcast_to(np.int32(0), len(self.points_xy)))


def read_table(sheet: Sheet, layout: Layout) -> Table:
    """Read all rows: the first ones singly, and the rest by column where they are plain."""
    reader = _ColumnReader(layout, sheet.delimiter)
    above = sum(map(any, sheet.rows[: layout.start]))
    reader.left_out["title rows"] = max(above - bool(layout.header), 0)
    reader.add_rows(sheet.rows[layout.start :])
    for block in sheet.blocks:
        if not reader.add_plain_block(block):
            reader.add_rows(split_rows(block, sheet.delimiter))
    return reader.table()


class _ColumnReader:
    """Appends blocks of rows to arrays that grow in place, so that a large table is never held as text."""

    def __init__(self, layout: Layout, delimiter: str) -> None:
        self.layout = layout
        self.delimiter = delimiter
        self.rows_read = layout.start
        self.left_out: Counter[str] = Counter()
        self.decimal_marks: set[str] = set()
        self.coordinates = {role: column for role, column in layout.roles.items() if role in COORDINATES}
        self.numbers = array("d")  # Row after row of coordinates.
        self.codes = {role: array("i") for role in layout.roles if role not in COORDINATES}
        self.code_of: dict[str, dict[str, int]] = {role: {} for role in self.codes}
        self.first_rows: dict[tuple[str, str], int] = {}
        self.plain_first_cells: set[str] = set()

    def add_rows(self, rows: Rows) -> None:
        """Add rows of any kind, one by one."""
        data: dict[int, list[str]] = {}  # By row number.
        padding = [""] * (max(self.layout.roles.values()) + 1)
        for number, row in enumerate(rows, self.rows_read + 1):
            if any(row):
                reason = self.layout.why_not_data(row)
                if reason:
                    self.left_out[reason] += 1
                else:
                    self._check_row(number, row)
                    data[number] = row + padding
        self.rows_read += len(rows)
        coordinates_of = itemgetter(*self.coordinates.values())
        cells = {number: coordinates_of(row) for number, row in data.items()}
        filled = {number: row for number, row in cells.items() if any(row)}
        values = np.full((len(data), len(self.coordinates)), np.nan)
        if filled:
            values[[number in filled for number in data]] = as_numbers(
                list(filled.values()), list(filled), self.decimal_marks
            )
        self.numbers.frombytes(values.tobytes())
        for role in self.codes:
            texts = Categories.of(row[self.layout.roles[role]] for row in data.values())
            self._add_texts(role, texts, np.array(list(data)))

    def _check_row(self, number: int, row: list[str]) -> None:
        # An unquoted decimal comma adds a cell, which shifts every column after it.
        extra_cells = row[self.layout.width :]
        if extra_cells and any(as_number(cell) is not None for cell in extra_cells):
            raise GtbuildError(
                f"row {number} has more cells than the others or the header; is a separator astray?"
            )
        # A quote that never closes swallows the rows after it.
        text = "".join(row)
        if "\n" in text:
            swallowed = split_rows(text.partition("\n")[2], self.delimiter)
            like_data = any(sum(as_number(cell) is not None for cell in line) > 1 for line in swallowed)
            if like_data or len(swallowed) > _MOST_LINES_IN_A_CELL:
                raise GtbuildError(f"row {number}: a quotation mark is not closed, and hides the next rows")

    def add_plain_block(self, text: str) -> bool:
        """Add a block by columns. False if a row needs a closer look; then nothing is added."""
        data = text.encode()
        block = self._parse(data)
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        filled_lines = np.flatnonzero(np.diff(line_ends, prepend=-1) > 1)
        if block is None or len(block) != len(filled_lines):
            return False
        values = np.column_stack([_numbers(block[str(column)]) for column in self.coordinates.values()])
        if not self._are_plain(block, values):
            return False
        self.numbers.frombytes(values.tobytes())
        for role in self.codes:
            texts = _categories(block[str(self.layout.roles[role])])
            self._add_texts(role, texts, self.rows_read + 1 + filled_lines)
        self.rows_read += len(line_ends)
        return True

    def _parse(self, data: bytes) -> Any:
        """One of Arrow's record batches, whose columns are named by number. None if a row does not fit."""
        import pyarrow
        from pyarrow import csv

        names = [str(column) for column in range(self.layout.width)]
        types = dict.fromkeys(names, pyarrow.dictionary(pyarrow.int32(), pyarrow.string()))
        types |= {str(column): pyarrow.float64() for column in self.coordinates.values()}
        try:
            (block,) = csv.read_csv(
                pyarrow.py_buffer(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=self.delimiter),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=[str(column) for column in {0, *self.layout.roles.values()}],
                    null_values=[""],
                    decimal_point=max(self.decimal_marks, default="."),
                ),
            ).to_batches()
        except (pyarrow.ArrowException, ValueError):
            return None
        return block

    def _are_plain(self, block: Any, values: np.ndarray) -> bool:
        """Whether each row of a block has finite coordinates, or has none and names a photo."""
        is_blank = np.isnan(values).all(axis=1)
        filled = values[~is_blank]
        mark_is_clear = len(self.decimal_marks) == 1 or not (filled % 1).any()
        # A cell that says `nan` is not an empty one.
        empty_cells = {block[str(column)].null_count for column in self.coordinates.values()}
        if not mark_is_clear or not np.isfinite(filled).all() or empty_cells != {is_blank.sum()}:
            return False
        if is_blank.any():
            column = self.layout.roles.get("image")
            names = [""] if column is None else _categories(block[str(column)]).at(is_blank).tolist()
            if not all(map(self.layout.names_a_photo, set(names))):
                return False
        first_cells = [] if 0 in self.coordinates.values() else _categories(block["0"]).values
        new_cells = set(first_cells).difference(self.plain_first_cells)
        if any(may_start_a_total(cell) or cell.startswith("#") for cell in new_cells):
            return False
        if len(self.plain_first_cells) < _MOST_CELLS_TO_REMEMBER:
            self.plain_first_cells |= new_cells
        return True

    def _add_texts(self, role: str, texts: Categories, row_numbers: np.ndarray) -> None:
        code_of = self.code_of[role]
        # Codes are given in order of appearance, so their running maximum rises at each value's first row.
        first_rows = np.searchsorted(np.maximum.accumulate(texts.codes), np.arange(len(texts.values)))
        for value, row_number in zip(texts.values, row_numbers[first_rows].tolist(), strict=True):
            if value not in code_of:
                code_of[value] = len(code_of)
                self.first_rows[role, value] = row_number
        new_codes = np.array([code_of[value] for value in texts.values], np.int32)
        self.codes[role].frombytes(new_codes[texts.codes].tobytes())

    def table(self) -> Table:
        points_xy, sides_wh = self._shapes()
        texts = {
            role: Categories(list(self.code_of[role]), np.frombuffer(codes, np.int32))
            for role, codes in self.codes.items()
        }
        return Table(self.layout, points_xy, sides_wh, texts, self.first_rows, self.left_out)

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) centres, and the (N, 2) widths and heights."""
        roles = self.coordinates.keys()
        if roles >= {"left", "top", "right", "bottom"}:
            sides_wh = self._pair("right", "bottom") - self._pair("left", "top")
        elif roles >= {"width", "height"}:
            sides_wh = self._pair("width", "height")
        else:
            points_xy = self._pair("x", "y")
            return points_xy, np.broadcast_to(0.0, points_xy.shape)
        points_xy = self._pair("x", "y") if roles >= {"x", "y"} else self._pair("left", "top") + sides_wh / 2
        return points_xy, np.abs(sides_wh)

    def _pair(self, *roles: str) -> np.ndarray:
        """(N, 2) values of two columns. Neighbouring columns are not copied."""
        values = np.frombuffer(self.numbers).reshape(-1, len(self.coordinates))
        first, second = (list(self.coordinates).index(role) for role in roles)
        return values[:, first : first + 2] if second == first + 1 else values[:, [first, second]]


def _numbers(column: Any) -> np.ndarray:
    """From one of Arrow's arrays, with NaN for empty cells. Its own `to_numpy` would import pandas."""
    validity, data = column.buffers()
    values = np.frombuffer(data, np.float64, len(column))
    if not column.null_count:
        return values
    is_filled = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(column), bitorder="little")
    return np.where(is_filled, values, np.nan)


def _categories(column: Any) -> Categories:
    """From one of Arrow's dictionary arrays."""
    return Categories(
        [value.strip() for value in column.dictionary.to_pylist()], np.from_dlpack(column.indices)
    )
