"""Text files and workbooks as rows of cells."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from gtbuild.errors import GtbuildError
from gtbuild.files import suffix_of
from gtbuild.limits import MAX_TABLE_COLUMNS
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.tables.header import is_known_header
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.label_file import check_unpacked_size, open_text, read_bytes

TEXT_SUFFIXES = ("csv", "tsv", "txt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, "xlsx", "xlsm", "xls", "ods")
BLOCK_CHARACTERS = 2**20  # Most tables end within their first block.
_DELIMITERS = "\t;,| "
_LINES_FOR_THE_DELIMITER = 30
_EXCEL_ROWS = 2**20

Rows = list[list[str]]
HeaderTest = Callable[[list[str]], bool]


@dataclass
class Sheet:
    """A table's first rows, and a way to read the text of the rest in blocks of whole rows."""

    rows: Rows
    title: str = ""
    delimiter: str = ","
    later_blocks: Callable[[], Iterable[str]] = tuple

    def all_rows(self) -> Iterator[list[str]]:
        later = (row for block in self.later_blocks() for row in split_rows(block, self.delimiter))
        return chain(self.rows, later)


def open_sheets(path: str, encoding: str, is_header: HeaderTest = is_known_header) -> list[Sheet]:
    """The one sheet of a text file, or those of a workbook. A hidden sheet has no rows."""
    if suffix_of(path) in ("xls", "ods"):
        raise GtbuildError("is a kind of workbook that gtbuild does not read; save it as .xlsx or .csv")
    if suffix_of(path) in ("xlsx", "xlsm"):
        return list(_workbook_sheets(read_bytes(path)))
    text = next(_text_blocks(path, encoding), "")
    if "\0" in text:
        raise NotLabelsError("is not text in UTF-8; name its encoding, as in --encoding utf-16-le")
    lines = [line[:10_000] for line in islice(filter(str.strip, text.splitlines()), _LINES_FOR_THE_DELIMITER)]
    present = [delimiter for delimiter in _DELIMITERS if delimiter in "".join(lines)] or [","]
    delimiter = present[0] if len(present) == 1 else max(present, key=partial(_merit, lines, is_header))
    rows = split_rows(text, delimiter)
    return [Sheet(rows, "", delimiter, lambda: islice(_text_blocks(path, encoding), 1, None))]


def _text_blocks(path: str, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as file:
        for block in iter(lambda: file.read(BLOCK_CHARACTERS) + file.readline(), ""):
            for _ in range(100):  # A quoted cell may go on in the next lines.
                if '"' not in block or block.count('"') % 2 == 0:
                    break
                block += file.readline()
            yield block


def _merit(lines: list[str], is_header: HeaderTest, delimiter: str) -> tuple[int, int, int]:
    """The right delimiter shows a header first. Else it puts most digits into numbers, with fewest cuts."""
    rows = [split_rows(line, delimiter)[0] if delimiter in line else [] for line in lines]
    cells = [cell for row in rows if len(row) > 1 for cell in row if cell]
    digits = sum(sum(map(str.isdigit, cell)) for cell in cells if as_number(cell) is not None)
    header_at = next((index for index, row in enumerate(rows) if len(row) > 1 and is_header(row)), len(rows))
    return -header_at, digits, -len(cells) if digits else 0


def split_rows(text: str, delimiter: str) -> Rows:
    """Cut text into rows of cells, without the spaces around each cell."""
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [list(map(str.strip, row[:MAX_TABLE_COLUMNS])) for row in reader]


def _workbook_sheets(data: bytes) -> Iterator[Sheet]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()))
        # Programs write formulas without results. Those stay formulas, to be refused and not taken as blank.
        names = [name for name in archive.namelist() if "worksheets/" in name]
        has_results = any(re.search(rb"</f>\s*<v>[^<]", archive.read(name)) for name in names)
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=has_results).worksheets:
        sheet.reset_dimensions()  # Some programs state a wrong size.
        rows = islice(sheet.iter_rows(values_only=True), _EXCEL_ROWS if sheet.sheet_state == "visible" else 0)
        yield Sheet([list(map(as_cell, row[:MAX_TABLE_COLUMNS])) for row in rows], sheet.title)


def as_cell(value: object) -> str:
    """A value from a workbook or an array, as the text of a cell."""
    if isinstance(value, float):  # With an exponent, 1.234 cannot pass for a grouped thousand.
        return str(int(value)) if value.is_integer() else f"{value:.17e}"
    return "" if value is None else str(value).strip()
