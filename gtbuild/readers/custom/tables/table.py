"""Reading a table's rows into arrays. Every row becomes data, is counted under a reason, or is refused."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import Categories
from gtbuild.readers.custom.splits import split_of_cell
from gtbuild.readers.custom.tables.cells import Rows, Sheet, split_rows
from gtbuild.readers.custom.tables.header import COORDINATES
from gtbuild.readers.custom.tables.layout import TOTAL, Layout
from gtbuild.readers.custom.tables.numbers import as_number, as_numbers, count_numbers

Block = tuple[np.ndarray, dict[int, Categories]]  # (N, coordinates) numbers, and the texts by column.


@dataclass
class Table:
    """The rows of data, by column."""

    sheet: Sheet
    layout: Layout
    points_xy: np.ndarray = field(init=False)  # (N, 2) centres. NaN in a row that says that nobody is there.
    sides_wh: np.ndarray = field(init=False)  # (N, 2), zero for points.
    texts: dict[str, Categories] = field(init=False)  # The other columns, by role.
    left_out: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        """Read the table block by block, so that a large one is never held as text."""
        layout = self.layout
        self._coordinates = {role: layout.roles[role] for role in COORDINATES if role in layout.roles}
        self._text_roles = {role: column for role, column in layout.roles.items() if role not in COORDINATES}
        self._decimal_marks: set[str] = set()
        self.left_out["title rows"] = sum(map(any, self.sheet.rows[: layout.start])) - bool(layout.header)
        blocks = [self._read_rows(self.sheet.rows[layout.start :], layout.start)]
        rows_above = len(self.sheet.rows)
        for text in self.sheet.later_blocks():
            plain = self._read_plain_text(text) if layout.keys() else None
            blocks.append(plain or self._read_rows(split_rows(text, self.sheet.delimiter), rows_above))
            rows_above += text.count("\n")
        self.texts = {
            role: Categories.joined([texts[column] for _, texts in blocks])
            for role, column in self._text_roles.items()
        }
        if "split" in self.texts and layout.roles["split"] < len(layout.header):
            name = layout.header[layout.roles["split"]]
            self.texts["split"].values = [split_of_cell(name, cell) for cell in self.texts["split"].values]
        self.points_xy, self.sides_wh = self._shapes(np.concatenate([numbers for numbers, _ in blocks]))

    def text(self, role: str) -> Categories:
        """A column of text. Its cells are empty if the table lacks it."""
        return self.texts.get(role) or Categories([""], np.broadcast_to(np.int32(0), len(self.points_xy)))

    def first_row_without(self, role: str) -> int:
        """For a message: the number of the first row of data whose cell of this role is empty."""
        column = self.layout.roles[role]
        rows = enumerate(self.sheet.all_rows(), 1)
        blank = ((n, row) for n, row in rows if n > self.layout.start and not any(row[column : column + 1]))
        return next((n for n, row in blank if any(row) and not self.layout.why_not_data(row)), 0)

    def _read_rows(self, rows: Rows, rows_above: int) -> Block:
        data = {}  # By row number.
        for number, row in enumerate(rows, rows_above + 1):
            reason = self.layout.why_not_data(row) if any(row) else None
            if reason:
                self.left_out[reason] += 1
            elif any(row):
                data[number] = row
        self._check_rows(data)
        columns = dict(enumerate(zip_longest(*data.values(), fillvalue="")))
        cells = {column: columns.get(column, [""] * len(data)) for column in self.layout.roles.values()}
        coordinates = [cells[column] for column in self._coordinates.values()]
        texts = {column: Categories.of(cells[column]) for column in self._text_roles.values()}
        return as_numbers(coordinates, list(data), self._decimal_marks), texts

    def _check_rows(self, data: dict[int, list[str]]) -> None:
        width = self.layout.width
        has_ids = not self.layout.keys() and 0 not in self._coordinates.values()
        is_numbered = has_ids and any(count_numbers(cells[:1]) for cells in self.layout.columns[:1])
        for number, row in data.items():
            # An unquoted decimal comma adds a cell, which shifts every column after it.
            if len(row) > width and count_numbers(row[width:]):
                raise GtbuildError(
                    f"row {number} has more cells than the others or the header; is a separator astray?"
                )
            _, line_break, rest = "".join(row).partition("\n")
            if line_break and any(count_numbers(row) > 1 for row in split_rows(rest, self.sheet.delimiter)):
                raise GtbuildError(f"row {number}: a quotation mark is not closed, and hides the next rows")
            if is_numbered and as_number(row[0]) is None:
                raise GtbuildError(
                    f"row {number} does not start with a number as the others do. If it is a total, start it "
                    "with Total; if it is a head, number it"
                )

    def _read_plain_text(self, text: str) -> Block | None:
        """Arrow reads rows that are plainly data, much faster. None if any needs a closer look."""
        import pyarrow.csv

        names = list(map(str, range(self.layout.width)))
        coordinates = list(map(str, self._coordinates.values()))
        types = dict.fromkeys(names, pyarrow.dictionary(pyarrow.int32(), pyarrow.string()))
        try:
            (batch,) = pyarrow.csv.read_csv(
                pyarrow.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(text)),
                pyarrow.csv.ParseOptions(delimiter=self.sheet.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=types | dict.fromkeys(coordinates, pyarrow.float64()),
                    include_columns=list(map(str, {0, *self.layout.roles.values()})),
                    null_values=[""],
                    decimal_point=max(self._decimal_marks, default="."),
                ),
            ).to_batches()
        except pyarrow.ArrowException, ValueError:
            return None
        numbers = np.array(batch.select(coordinates).to_tensor(null_to_nan=True))
        texts = {
            int(name): Categories(
                list(map(str.strip, cells.dictionary.to_pylist())), np.from_dlpack(cells.indices)
            )
            for name, cells in zip(batch.column_names, batch.columns, strict=True)
            if name not in coordinates
        }
        # Each row must have all coordinates or none, and a cell that says `nan` is not an empty one.
        unfinished = len(np.unique(np.flatnonzero(~np.isfinite(numbers)) // len(coordinates)))
        first_cells = [
            cell for column in texts if column in (0, *self.layout.keys()) for cell in texts[column].values
        ]
        is_plain = (
            all(batch[name].null_count == unfinished for name in coordinates)
            and (len(self._decimal_marks) == 1 or (numbers == numbers.round())[np.isfinite(numbers)].all())
            and ('"' not in text or len(batch) == sum(map(bool, text.split("\n"))))
            and not any(cell.startswith("#") or TOTAL.fullmatch(cell) for cell in first_cells)
            and not (unfinished and "" in first_cells)
        )
        return (numbers, texts) if is_plain else None

    def _shapes(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) centres and the (N, 2) sides, from columns in the order of `COORDINATES`."""
        roles = list(self._coordinates)
        pair = {role: numbers[:, index : index + 2] for index, role in enumerate(roles)}
        if {"left", "top", "right", "bottom"} <= pair.keys():
            sides_wh = pair["right"] - pair["left"]
        elif {"width", "height"} <= pair.keys():
            sides_wh = pair["width"]
        else:
            return pair["x"], np.broadcast_to(0.0, pair["x"].shape)
        return pair["x"] if {"x", "y"} <= pair.keys() else pair["left"] + sides_wh / 2, np.abs(sides_wh)
