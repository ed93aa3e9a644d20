"""Text files and workbooks as rows of cells."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_TABLE_COLUMNS
from gtbuild.readers.custom.numbers import as_number
from gtbuild.readers.label_file import check_unpacked_size

Rows = list[list[str]]
_DELIMITERS = ("\t", ";", ",", "|", " ")
_EXCEL_ROWS = 2**20


def text_rows(text: str) -> Rows:
    """Split at the delimiter that puts the most digits into cells that are numbers."""
    lines = [line for line in text[:100_000].splitlines() if line.strip()][:100]

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [
            row
            for line in lines
            if delimiter in line
            for row in _split([line[:10_000]], delimiter)
            if len(row) > 1
        ]
        numbers = "".join(cell for row in rows for cell in row if as_number(cell) is not None)
        digits = sum(map(str.isdigit, numbers))
        # Without any numbers, as in a header alone, any delimiter that is there beats the space.
        return (
            (digits, -sum(bool(cell) for row in rows for cell in row))
            if digits
            else (0, len(rows) * (delimiter != " "))
        )

    delimiter = max(_DELIMITERS, key=merit)
    return list(_split(io.StringIO(text, newline=None), delimiter, strict='"' in text))


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    lines = (line.strip() + "\n" if delimiter == " " else line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        # A quote that never closes would swallow the rows after it without a word.
        if strict and any(cell.count("\n") > 20 for cell in row):
            raise GtbuildError(f"row {reader.line_num}: a quotation mark before it is never closed")
        yield [cell.strip() for cell in row[:MAX_TABLE_COLUMNS]]


def workbook_rows(data: bytes) -> dict[str, Rows]:
    """The rows of each visible sheet by its name, with the stored results of formulas."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()))
        # Programs write formulas without results. Those stay formulas, to be refused and not taken as blank.
        names = [name for name in archive.namelist() if "worksheets/" in name]
        computed = any(re.search(rb"</f>\s*<v>[^<]", archive.read(name)) for name in names)
    sheets = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed).worksheets:
        sheet.reset_dimensions()  # Some programs state a wrong size.
        rows = (
            islice(sheet.iter_rows(values_only=True), _EXCEL_ROWS) if sheet.sheet_state == "visible" else ()
        )
        sheets[sheet.title] = [[_text(value) for value in row[:MAX_TABLE_COLUMNS]] for row in rows]
    return sheets


def _text(value: object) -> str:
    if isinstance(value, float):  # With an exponent, 1.234 cannot pass for a grouped thousand.
        return str(int(value)) if value.is_integer() else f"{value:.17e}"
    return "" if value is None else str(value).strip()
